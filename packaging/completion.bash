# shellcheck shell=bash
# Completes opscope's commands and options from its own help, and files otherwise.
_opscope() {
	local typed=${COMP_WORDS[COMP_CWORD]} words=
	if ((COMP_CWORD == 1)); then
		words=$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		[[ $3 != -- ]] || words=$(compgen -c -- "$typed")
	elif [[ $typed == -* ]]; then
		words=$("$1" "${COMP_WORDS[1]}" --usage 2>/dev/null | grep -o -- '--[a-z][a-z-]*')
	fi
	mapfile -t COMPREPLY < <(grep -- "^$typed" <<<"$words" | grep .)
}
complete -o default -F _opscope opscope
