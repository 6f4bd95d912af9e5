redoubt(1)

# NAME

redoubt - run programs on a Linux kernel of their own, in user space

# SYNOPSIS

*redoubt* [_global flags_] _command_ [_flags_] [_arguments_]

# DESCRIPTION

Redoubt serves a program's system calls itself, so the program does not talk to
the host's kernel. *redoubt-do*(1) runs one command that way with no image. The
other commands make it an OCI runtime with the command line of *runc*(8), for
Docker, containerd and podman.

A flag's value follows a space or an equals sign.

# GLOBAL FLAGS

*--root* _dir_
	Where state is kept. It may be shared with other runtimes. The default is
	/run/redoubt, or redoubt in *XDG_RUNTIME_DIR* for a user who is not the
	host's root; for one who has no such folder, /dev/shm/redoubt-_uid_.

*--log* _file_
	Append the log to _file_. It then also names each unsupported feature that
	the guest asks for. Without it, warnings and errors go to standard error.

*--log-format* text|json
	The log's format.

*--debug*
	Log more.

*--platform* trap|ptrace
	How system calls are intercepted. The default is the fastest that works.

*--strace*
	Write each of the guest's system calls to the log.

*--allow-metadata*
	Let guests reach the addresses at which clouds serve credentials, such as
	169.254.169.254. Without it only port 53 is open there.

*--policy* _file_
	Hold every new sandbox to this policy; see *redoubt-policy*(5).

*--policy-dir* _dir_
	Where pods find the policies that they name, as _dir_/_namespace_/_name_.json.
	Under Kubernetes the default is /etc/redoubt/policies.

*--snapshot-dir* _dir_
	Where pods find the snapshots that they name in the annotation
	dev.redoubt.restore, as _dir_/_namespace_/_name_. Under Kubernetes the default is
	/var/lib/redoubt/snapshots.

*--require-named-policy*
	Refuse a container that names no policy.

*--systemd-cgroup*
	Read linux.cgroupsPath as _slice_:_prefix_:_name_. The cgroup is the
	transient scope _prefix_-_name_.scope of systemd, or of the user's own.

*--rootless* true|false|auto
	Do without a cgroup if there is no permission to make one and no limit is
	asked for.

*-v*, *--version*, *-h*, *--help*
	Print the version, or a summary. Each command takes *--help* too.

# COMMANDS

*do* [_flags_] -- _command_...
	See *redoubt-do*(1).

*attach* [*--linger* _time_] [*--no-stdin*] _id_
	Use the streams of a detached sandbox of *do*; see *redoubt-do*(1).

*wait* _id_
	Wait for a named sandbox of *do* to end, and exit with its status.

*create* [_flags_] _id_
	Set the container up and load its program, which then waits. The bundle is
	the working directory, or *-b*, *--bundle* _dir_. It inherits the standard
	streams and, with *--preserve-fds* _n_, the next _n_ descriptors. The process
	in *--pid-file* _file_ lives as long as the container, passes signals on to
	its init, and exits with its status. With process.terminal, the terminal's
	master is sent to the Unix socket *--console-socket* _path_. *--no-pivot* and
	*--no-new-keyring* have no effect. With *--hold-after* _n_, it waits for a
	*checkpoint* after every _n_ system calls. *--private* puts private layers over
	its root and its writable mounts, as a pool does.

*start* _id_
	Let the program run.

*run* [*-d*|*--detach*] [*--keep*] [_flags of create_] _id_
	Create and start a container, pass signals on, delete it and exit with its
	status. If *run* is killed, so is the container. With process.terminal, the
	caller's terminal is made raw and relayed. *-d* returns once it has started;
	*--keep* does not delete it. *--no-subreaper* has no effect.

*state* _id_
	Print its state as JSON.

*kill* [*-a*|*--all*] _id_ [_signal_]
	Signal its init, or with *-a* every process. The default is SIGTERM. As on
	Linux, init ignores signals that it has no handler for.

*delete* [*-f*|*--force*] _id_
	Remove a container that is not running; *-f* kills it first, and accepts an
	unknown _id_ or a damaged record. A process that is killed but cannot exit,
	because a mount does not answer, is named in a warning; the _id_ is free all the
	same. A cgroup that is still in use is removed once it is empty. Until then a
	container that asks for its name gets one beside it, with a warning. Poststop
	hooks that a killed command left unfinished are run, though the container is gone.

*exec* [_flags_] _id_ [_command_...]
	Run another process in it. *-p*, *--process* _file_ gives the whole process
	as JSON. Otherwise it is like the container's own, changed by *--cwd* _dir_,
	*-e*, *--env* _name_=_value_, *-u*, *--user* _uid_[:_gid_], *-g*,
	*--additional-gids* _gid_, *-c*, *--cap* _capability_ and *--no-new-privs*.
	*-t*, *--tty* gives it a terminal; *--console-socket* and *--preserve-fds* are
	as for *create*. With *-d*, *--detach*, a stand-in stays on the host, whose pid
	goes to *--pid-file*; killing it kills the process. *--ignore-paused* waits up
	to a minute for a paused container. *--cgroup* takes only /. *--apparmor* and
	*--process-label* are ignored with a warning.

	After *--timeout* _time_, or the policy's exec_timeout if that is shorter, the
	process is killed with all that it started, and the status is 124. Killing *exec*
	or its stand-in kills them too; after a normal exit, background processes stay.
	*--report* _file_ is as in *redoubt-do*(1).

*ps* [*-f*|*--format* table|json] _id_ [_options of ps_]
	List the host processes that hold the container's: as rows of *ps*(1), whose
	options default to -ef, or as an array of pids.

*pause* _id_, *resume* _id_
	Freeze the whole sandbox, and let it go on. Signals and updates that are sent
	meanwhile take effect afterwards, but for SIGKILL. A *start* that is under way
	succeeds, and the program runs after *resume*. An *exec*, a *checkpoint* or a
	startContainer hook that is under way fails after half a second, as does a new *cp*
	or *diff*, and the command can be repeated. A foreground *run* waits.

*checkpoint* [*--image-path* _dir_] [*--leave-running*] _id_
	Save a running or paused container in _dir_, by default ./checkpoint, and then
	remove the container unless it is to be left running. A snapshot in _dir_ is
	replaced in one step. After a failure the container runs on. *--pre-dump* is
	the same as *--leave-running*; *--lazy-pages* and *--page-server* are refused.
	These flags of *runc-checkpoint*(8) have no effect: *--parent-path*, *--status-fd*,
	*--work-path*, *--tcp-established*, *--ext-unix-sk*, *--shell-job*, *--file-locks*,
	*--auto-dedup*, *--manage-cgroups-mode* and *--empty-ns*.

*restore* [*--image-path* _dir_] [*--verify*] [_flags of run_] _id_
	As *run*, with the snapshot in place of the bundle's program. The bundle gives
	the mounts, the network and the limits, and its process bounds the ids and
	capabilities that come back. *--verify* checks every page first.
	*--count-downtime* moves monotonic clocks on by the time since the checkpoint.
	The flags that *runc-restore*(8) passes to CRIU have no effect, *--lsm-profile* and
	*--lsm-mount-context* among them.

	Random generators inside programs repeat themselves in each copy until they are
	reseeded; /proc/sys/kernel/random/generation tells a copy that it is one.

*clone* [*--ttl* _time_] [*--disk* _size_] [*--share* _path_] _id_ _new_id_...
	Start detached copies of a running or paused sandbox, with its limits and policy,
	and print their ids. Each has private layers, of 2g or the original's size, over
	its root and its writable mounts, but for those at a _path_ that is shared. What
	the original can write on the host is first copied to /var/tmp/redoubt-clones-_uid_,
	while it waits. Each lives for 20m unless *--ttl* or the policy says otherwise.
	If one cannot be started, none is left.

*pool serve* _name_ *--size* _n_ [*--ttl* _time_] [*--share* _path_] [_flags_] [-- _command_...]
	Keep _n_ sandboxes running until it is stopped, and then remove those that were not
	taken. With *--bundle* _dir_ they are that bundle's, and *--from*, *--disk* and
	*--policy* may be added. Otherwise they are made as by *redoubt-do*(1), from a
	snapshot or a command, with those of its flags that say what a sandbox may see
	and use. They have private layers as clones do. It prints a line when all are ready.

*pool take* _name_ [*--ttl* _time_]
	Print the id of a sandbox that nobody has used; if none is ready, one is started.
	It lives for _time_ from now, by default the server's *--ttl* or 20m. Only the
	user who runs the server can take.

*pool status* _name_
	Print how many are ready.

*update* [_flags_] _id_
	Change its limits. *-r*, *--resources* _file_ gives linux.resources as JSON, or
	- for standard input. Otherwise they are *--memory*, *--memory-reservation*,
	*--memory-swap*, *--pids-limit*, *--cpu-period*, *--cpu-quota*, *--cpu-burst*,
	*--cpu-share*, *--cpuset-cpus*, *--cpuset-mems* and *--blkio-weight*. One that
	is left out stays, and -1 lifts it. *--cpu-rt-period*, *--cpu-rt-runtime*,
	*--l3-cache-schema* and *--mem-bw-schema* are ignored with a warning.

*events* [*--stats*] [*--interval* _time_] _id_
	Until it stops, print a line of JSON when it runs out of memory, and one with
	its use of CPU, memory and host pids every 5s. *--stats* prints that once.

*features*
	Print as JSON what a config may ask for.

*cp* _id_:_path_ _host_path_, *cp* _host_path_ _id_:_path_
	Copy a file, link or tree out of a running container or into it. If the
	destination is a directory the copy goes into it, and a source that ends in
	/. is merged with it. Modes, modification times and holes are kept; owners
	and set-id bits are not, and special files are left out with a warning. Links
	are copied, not followed. A _host_path_ that is a link to a directory needs a
	final slash.

*diff* _id_
	List what the guest has added (A), changed (C) and deleted (D) in the private
	layers of a sandbox of *do*, *clone*, *pool* or *--private*. Whatever is not plain text
	in a name is escaped as in C.

*list* [*-q*|*--quiet*] [*-f*|*--format* table|json]
	List Redoubt's containers under *--root*.

*spec* [*-b* _bundle_] [*--rootless*]
	Write a config.json to start from. With *--rootless* it has a user namespace
	whose root is the caller, and the host's network.

*policy* *check* _file_
	Read a policy, and note what leaves a gap. The exit status is 2 if it is
	not valid.

*policy* *explain* [*--access* read|write|exec] _file_ _what_
	Say which rule decides a path, a _host_[:_port_] or a system call. The exit
	status is 0 if it is allowed, 1 if it is denied and 2 after an error. Of a
	path, reading counts unless *--access* says otherwise.

*syscalls* [*--json*]
	List the system calls; see *redoubt-syscalls*(7).

*install* [*--config* _file_] [*--policy* _file_] docker
	Register this program as the runtime redoubt in /etc/docker/daemon.json, or
	in _file_. The rest of the file, its owner and its mode are kept. A policy
	is checked, and named in runtimeArgs. Reload Docker afterwards.

*install* [*--config* _file_] [*--policy* _file_] containerd
	Add the runtime handler redoubt to /etc/containerd/config.toml, or to
	_file_, keeping the rest in the same way. The policy is written to the
	handler's options; see *containerd-shim-redoubt-v1*(8). Restart containerd
	afterwards.

*doctor*
	Try what Redoubt needs of this host, and say how to get what is missing. The
	exit status is 1 if no sandbox can start.

*completion* bash|zsh|fish
	Print that shell's completion script.

# EXIT STATUS

*run* and *exec* exit with the guest's status, which is 128 plus the number of a
signal that killed it. Our own failure is 1, or 255 for *exec*.

# SEE ALSO

*redoubt-do*(1), *redoubt-config*(5), *redoubt-policy*(5), *redoubt-syscalls*(7)
