/* Completion scripts, written from the tables of commands and flags. */
#include <ctype.h>
#include <stdio.h>

#include "runtime/cmd/setup.h"

#define LIST_IDS "redoubt list -q 2>/dev/null"

/* "a|b" and "docker" list their own words; "FILE" does not. */
static const char *choices_in(struct arena *a, const char *placeholder)
{
	char *words = arena_printf(a, "%s", placeholder ?: "");

	for (char *c = words; *c; c++) {
		if (*c == '|')
			*c = ' ';
		else if (!islower((unsigned char)*c))
			return "";
	}
	return words;
}

static const char *arguments_of(struct arena *a, const struct command *command)
{
	const char *last = strrchr(command->usage, ' ');

	if (strstr(command->usage, "ID"))
		return "$(" LIST_IDS ")";
	if (strcspn(command->usage, "|") < strcspn(command->usage, " "))
		return choices_in(a, arena_text(a, command->usage, strcspn(command->usage, " ")));
	return choices_in(a, last ? last + 1 : command->usage);
}

static void print_names(const struct invocation *call, const char *separator)
{
	for (const struct command *const *c = call->commands; *c; c++)
		printf("%s%s", (*c)->name, c[1] ? separator : "");
}

static void print_value_cases(struct arena *a, const char *command, const struct flag *flags)
{
	for (const struct flag *flag = flags; flag && flag->name; flag++) {
		if (flag->kind == FLAG_SWITCH)
			continue;
		printf("\t%s:--%s", command, flag->name);
		if (flag->letter)
			printf("|%s:-%c", command, flag->letter);
		printf(") echo %s ;;\n", choices_in(a, flag->placeholder));
	}
}

static void print_flag_case(const char *command, const struct flag *flags)
{
	printf("\t%s:*:-*) echo --help", command);
	for (const struct flag *flag = flags; flag && flag->name; flag++)
		printf(" --%s", flag->name);
	printf(" ;;\n");
}

/* For bash and zsh. The function prints nothing where a file's name is due. */
static void print_shared(const struct invocation *call)
{
	printf("# _redoubt_words CURRENT EARLIER...\n_redoubt_words() {\n"
	       "\tlocal current=$1 command= word previous=\n\tshift\n\tfor word in \"$@\"; do\n"
	       "\t\tcase $word in\n\t\t--) return ;;\n\t\t=) continue ;;\n\t\t");
	print_names(call, "|");
	printf(") command=${command:-$word} ;;\n\t\tesac\n\t\tprevious=$word\n\tdone\n"
	       "\tcase $command:$previous in\n");
	print_value_cases(call->arena, "", call->global_flags);
	for (const struct command *const *c = call->commands; *c; c++)
		print_value_cases(call->arena, (*c)->name, (*c)->flags);
	printf("\t*) case $command::$current in\n");
	print_flag_case("", call->global_flags);
	for (const struct command *const *c = call->commands; *c; c++) {
		print_flag_case((*c)->name, (*c)->flags);
		printf("\t%s:*) echo %s ;;\n", (*c)->name, arguments_of(call->arena, *c));
	}
	printf("\t*) echo ");
	print_names(call, " ");
	printf(" ;;\n\tesac ;;\n\tesac\n}\n");
}

static void print_bash(const struct invocation *call)
{
	print_shared(call);
	printf("_redoubt() {\n\tlocal words\n"
	       "\twords=$(_redoubt_words \"$2\" \"${COMP_WORDS[@]:1:COMP_CWORD-1}\")\n"
	       "\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n"
	       "complete -o default -F _redoubt redoubt\n");
}

static void print_zsh(const struct invocation *call)
{
	printf("#compdef redoubt\n");
	print_shared(call);
	printf("_redoubt() {\n"
	       "\tcompadd -- $(_redoubt_words \"$PREFIX\" \"${(@)words[2,CURRENT-1]}\") || "
	       "_files\n}\n"
	       "if [[ $funcstack[1] == _redoubt ]]; then _redoubt; else compdef _redoubt redoubt; "
	       "fi\n");
}

static void print_fish_description(const char *text)
{
	printf(" -d '");
	for (; *text; text++)
		printf("%s%c", strchr("'\\", *text) ? "\\" : "", *text);
	printf("'\n");
}

static void print_fish_flags(struct arena *a, const char *condition, const struct flag *flags)
{
	for (const struct flag *flag = flags; flag && flag->name; flag++) {
		const char *choices = choices_in(a, flag->placeholder);

		printf("complete -c redoubt -n '%s' -l %s", condition, flag->name);
		if (flag->letter)
			printf(" -s %c", flag->letter);
		if (flag->kind != FLAG_SWITCH)
			printf(" -%c -a '%s'", *choices ? 'x' : 'r', choices);
		print_fish_description(flag->help);
	}
}

static void print_fish(const struct invocation *call)
{
	printf("function __redoubt_no_command\n\tnot __fish_seen_subcommand_from ");
	print_names(call, " ");
	printf("\nend\ncomplete -c redoubt -l help\n");
	print_fish_flags(call->arena, "__redoubt_no_command", call->global_flags);
	for (const struct command *const *c = call->commands; *c; c++) {
		const char *seen =
			arena_printf(call->arena, "__fish_seen_subcommand_from %s", (*c)->name);
		const char *arguments = arguments_of(call->arena, *c);

		printf("complete -c redoubt -n __redoubt_no_command -f -a %s", (*c)->name);
		print_fish_description((*c)->summary);
		print_fish_flags(call->arena, seen, (*c)->flags);
		if (*arguments)
			printf("complete -c redoubt -n '%s' -a '%s'\n", seen,
			       arguments + (*arguments == '$'));
	}
}

static int run(const struct invocation *call)
{
	const char *shell = call->args.at[0];

	if (!strcmp(shell, "bash"))
		print_bash(call);
	else if (!strcmp(shell, "zsh"))
		print_zsh(call);
	else if (!strcmp(shell, "fish"))
		print_fish(call);
	else
		return error_set(-EINVAL, "completion: expected bash, zsh or fish, found \"%s\"",
				 shell);
	return 0;
}

const struct command completion_command = {
	"completion",       "bash|zsh|fish", "print a shell's completion script", NULL, 1, 1,
	.standalone = true, .run = run,
};
