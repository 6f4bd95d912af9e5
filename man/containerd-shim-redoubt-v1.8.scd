containerd-shim-redoubt-v1(8)

# NAME

containerd-shim-redoubt-v1 - run containerd's tasks in Redoubt's sandboxes

# SYNOPSIS

*containerd-shim-redoubt-v1* *-namespace* _name_ *-id* _id_ [*-address* _socket_]
\[*-bundle* _dir_] [*-debug*] *start*|*delete*

*containerd-shim-redoubt-v1* *-info*|*-version*

# DESCRIPTION

containerd runs this program for the runtime type io.containerd.redoubt.v1, and
must find it on its PATH. One shim serves a pod, or a container that is in none.
It mounts the root file system, runs *redoubt*(1), copies the standard streams
and reports exits. It outlives a restart of containerd.

*start*
	Print the address of the pod's shim, starting one if need be.

*delete*
	Remove the container, the mounts and the socket that a dead shim has left.

*-info*
	Describe the runtime and its features to containerd 2.

*-debug*
	Write each call to containerd's log.

# OPTIONS

Options are flat TOML, read whenever a container is made. They come from the
first of these that exists:

. the file that the handler's ConfigPath, or ctr's *--runtime-config-path*, names
. the handler's options table; containerd 1.6 drops it without a word
. /etc/containerd/redoubt.toml

*binary*
	The runtime. By default it is the redoubt beside the shim, or else on the PATH.

*root*
	Where state is kept, in a folder for each of containerd's namespaces. The
	default is /run/containerd/redoubt.

Every other key is a global flag of *redoubt*(1), with \_ for -: *platform*,
*policy*, *policy_dir*, *debug* and so on. An unknown one fails the container.
runc's spelling works too, as in BinaryName and SystemdCgroup.

*systemd_cgroup* is implied by a cgroup path of the form _slice_:_prefix_:_name_.

# FILES

/run/containerd/s/redoubt-\*
	The shims' sockets.

/run/containerd/io.containerd.runtime.v2.task/_namespace_/_id_/log.json
	The runtime's log for a container, unless *log* names another.

# SEE ALSO

*redoubt*(1), *redoubt-config*(5)
