redoubt-do(1)

# NAME

redoubt-do - run a command in a throwaway sandbox

# SYNOPSIS

*redoubt do* [_flags_] -- _command_...

*redoubt do* [_flags_] *--from* _dir_ [-- _command_...]

# DESCRIPTION

The command runs as root of its own kernel. It needs no image or daemon, and no
root where the host allows user namespaces; the caller's files are then shown as
the guest's own.

It sees the host's programs and libraries (/usr, /bin, /sbin and /lib) and the
harmless part of /etc, under a writable layer that is thrown away. The layer holds
2 GiB or *--disk*, as nameless files in /var/tmp/redoubt-_uid_. The home is empty, the
environment has only *PATH* and *HOME*, and there is no network but what *--allow*
or a policy opens.

Signals are passed on. The sandbox ends when the command does, or when *do* is
killed.

If all three streams are a terminal and *do* is in its foreground, the command gets
a terminal of its own, and *TERM*. Otherwise it gets a pipe for each stream that is
a terminal. It never has the caller's.

# FLAGS

*--ro* _path_[:_at_]
	Show a host file or folder, read-only, at the same path or at the absolute
	path _at_.

*--rw* _path_[:_at_]
	The same, and the guest's changes reach the host. If _path_ is a git
	repository, hooks, config, config.worktree and commondir in .git cannot be
	changed or made unless they are named themselves, and .git cannot be moved. That
	closes the commonest ways to run code on the host later, not every way: the
	guest can still write a Makefile or a nested repository. The git directories of
	submodules and work trees are guarded too; beyond 256 they are read-only.

*--cow* _path_[:_at_]
	Show it under a private layer: the guest may change it, and the host's files
	stay as they are. *redoubt diff* lists the changes and *redoubt cp* fetches them.

*--disk* _size_
	How much the root's layer and those of *--cow* hold together. Beyond it a write
	fails with ENOSPC. A file that is mapped shared and writable counts in full.

*--rootfs* _dir_
	Use this root instead of the host's system folders. It is never written to.

*--env* _name_[=_value_]
	Set a variable, or pass the host's on if it has one.

*--cwd* _dir_
	The working directory. The default is the caller's if the guest can see it
	through *--ro* or *--rw*, else /root; or / with *--rootfs* or another user.

*--user* _uid_[:_gid_]
	Run as this user of the guest's.

*--allow* _host_[:_port_]
	Let the guest reach a destination: a name, a wildcard such as \*.example.org, an
	address, or a range such as 192.0.2.0/24. An IPv6 address with a port goes in
	brackets. _port_ may be a range; without one, every port is allowed. Other
	connections fail with EACCES, and other names do not exist. The host's loopback and
	link-local addresses open only to a rule that names them. May be repeated.

*--secret* _name_@_host_
	Let the guest use your variable _name_ at _host_, and never see it. The guest's
	variable holds a placeholder, which the broker replaces in the headers of HTTPS
	requests to _host_; it masks the value in the replies. The host is also allowed.
	May be repeated.

*--publish* [_addr_:]_port_:_port_
	Listen on the host at the first TCP port, and pass connections to whatever listens
	on the second in the guest. _addr_ is 127.0.0.1 by default; an IPv6 address goes
	in brackets. It opens no way out.

*-t*, *--tty*
	Give the command a terminal, even if a stream is redirected.

*-T*, *--no-tty*
	Give it none.

*--memory* _size_
	Limit the whole sandbox's memory and swap, as in 256m or 1.5g. A process that
	exceeds it is killed.

*--cpus* _number_
	Limit it to the time of this many processors, as in 0.5.

*--pids* _number_
	Limit the guest's processes and threads. Like the other limits, it is an error
	if this host cannot enforce it.

*--timeout* _time_
	Kill the command and all that it started after this long, as in 500ms, 30s or 2h.
	A policy's exec_timeout holds if it is shorter.

*--audit* _file_
	Append a line of JSON for each program, lookup, connection and denial. {id} stands
	for the sandbox's id. The file must be out of the reach of *--rw*. An action that
	cannot be logged is refused.

*--report* _file_
	When the command has ended, write a JSON object with exit_code, signal, timed_out,
	oom_killed, usage and denials. Not with *--detach*.

*--policy* _file_
	Hold the sandbox to this policy; see *redoubt-policy*(5). *--allow*, *--secret*
	and the three flags below add to its allow lists, and never beat its denials.
	Showing a path allows nothing in it.

*--allow-read*, *--allow-write*, *--allow-exec* _path_
	Add an absolute path of the guest's to the policy's files.read, files.write or
	files.exec, if it has that list. May be repeated.

*--from* _dir_
	Start from the snapshot that *checkpoint* made of a named sandbox. Its main process
	goes on with our streams; or a _command_ is run beside it, and the sandbox ends
	with that. The snapshot gives the user, the directory and the environment. It gets
	no host path, network, secret or limit but those of these flags, and a warning
	names those that it says it had.

*--name* _id_
	Let *exec*, *cp*, *kill* and every other command that takes an id use the
	sandbox. The name of one that has ended can be used again.

*-d*, *--detach*
	Print the id, which is made up if there is no *--name*, and leave the sandbox
	running. Its log joins the command's standard error, unless there is a *--log*.

*--ttl* _time_
	Kill a detached sandbox after this long, as in 90s, 20m or 2h. The default is
	20m, or a policy's ttl, which this flag cannot lengthen.

# NAMED SANDBOXES

*redoubt attach* [*--linger* _time_] [*--no-stdin*] _id_
	Use the streams of a detached sandbox's command, one caller at a time. First
	comes the output that nobody has read, up to the last MiB of each stream.

	The end of input is not passed on. After it, *attach* exits with 0 as soon as the
	output pauses for _time_, 1s by default; with *--no-stdin* it reads nothing and
	stays. A signal ends *attach* alone. If the command ends, *attach* exits with its
	status.

*redoubt wait* _id_
	Wait for a named sandbox to end, and exit with its status.

A detached sandbox that has ended is listed as stopped until it is deleted, its name
is used again, or a named one is started more than 20 minutes later.

# EXIT STATUS

The command's, or 128 plus the number of the signal that killed it. 124 is a timeout or the end of
the time to live, 125 our own failure, 126 a command that cannot be run, and 127 one that is not found.

# EXAMPLES

Build the project in the current folder:

	redoubt do --rw . -- make

Make many calls in one sandbox:

	redoubt do --name work --detach --cow . -- bash++
redoubt exec work make

See what a program asks of its kernel:

	redoubt --strace do -- ls /

# SEE ALSO

*redoubt*(1)
