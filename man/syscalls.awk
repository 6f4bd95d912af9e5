# Turns the output of `redoubt syscalls` into the source of redoubt-syscalls(7).

function escaped(text) {
	gsub(/[_*]/, "\\\\&", text)
	return text
}

NR > 1 {
	count[$3]++
	if (NF == 3) {
		names[$3] = names[$3] (names[$3] == "" ? "" : ",\n") escaped($2)
		next
	}
	note = $0
	sub(/^ *[^ ]+ +[^ ]+ +[^ ]+ +/, "", note)
	notes[$3] = notes[$3] "*" escaped($2) "* (" $1 ")\n\t" escaped(note) "\n\n"
}

END {
	print "redoubt-syscalls(7)\n\n# NAME\n"
	print "redoubt-syscalls - the system calls that a sandbox's kernel serves\n\n# DESCRIPTION\n"
	printf "Of Linux's %d calls on x86-64, %d are served in full and %d in part.\n",
		NR - 1, count["full"], count["partial"]
	print "Some more are answered but have no effect, and are not counted as served."
	print "The rest fail with ENOSYS, as do the 32-bit and x32 entries."
	print "*redoubt syscalls --json* prints the same for scripts.\n"
	print "# SERVED IN PART\n\n" notes["partial"] "# SERVED IN FULL\n\n" names["full"] "\n"
	print notes["full"] "# ANSWERED WITHOUT EFFECT\n\n" notes["none"]
	print "# NOT SERVED\n\n" names["none"] "\n\n# SEE ALSO\n\n*redoubt*(1)"
}
