redoubt-do(1)

# NAME

redoubt-do - run a command in a throwaway sandbox

# SYNOPSIS

*redoubt do* [_flags_] -- _command_...

# DESCRIPTION

The command runs as root of its own kernel. It needs no image or daemon, and no
root where the host allows user namespaces; the caller's files are then shown as
the guest's own.

It sees the host's programs and libraries (/usr, /bin, /sbin and /lib) and the
harmless part of /etc, under a writable layer that is thrown away. The layer holds
2 GiB or *--disk*, as nameless files in /var/tmp/redoubt-_uid_. The home is empty, the
environment has only *PATH* and *HOME*, and there is no network.

Signals are passed on. The sandbox ends when the command does, or when *do* is
killed.

# FLAGS

*--ro* _path_[:_at_]
	Show a host file or folder, read-only, at the same path or at the absolute
	path _at_.

*--rw* _path_[:_at_]
	The same, and the guest's changes reach the host. If _path_ is a git
	repository, .git/hooks and .git/config stay read-only unless they are named
	themselves; .git/hooks is made if it is missing. That closes the commonest way
	to run code on the host later, not every way: the guest can still write a
	Makefile, a nested repository or .git/commondir.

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

# EXIT STATUS

The command's, or 128 plus the number of the signal that killed it. 125 is our own
failure, 126 a command that cannot be run, and 127 one that is not found.

# EXAMPLES

Build the project in the current folder:

	redoubt do --rw . -- make

See what a program asks of its kernel:

	redoubt --strace do -- ls /

# SEE ALSO

*redoubt*(1)
