#compdef perfstatd perfstatctl
# The bash completion knows the flags, and this host's metrics and events, so zsh asks that.

local script=${functions_source[_perfstatd]:h:h:h}/bash-completion/completions/perfstatctl
local ask='source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _perfstat; printf "%s\n" "${COMPREPLY[@]}"'
local -a before=("${(@)words[1,CURRENT-1]}")

compset -P 1 '--*=' && before+=("${IPREFIX%=}")
local -a offers=(${(f)"$(bash -c $ask $script "${(@)before}" "$PREFIX" 2>/dev/null)"})
if [[ -e ${offers[1]-} ]]; then
    compadd -f -a offers
else
    compadd -a offers
fi
