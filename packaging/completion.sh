# shellcheck shell=bash
# Bash completion for perfstatd and perfstatctl. It needs nothing from the bash-completion package.
# The commands and the flags are those that --help prints, so a new one needs no change here.

# Adds those of the words $1 that complete the current one, which may be the last of a list with commas.
_perfstat_offer() {
    local last=${current##*,}
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -P "${current%"$last"}" -W "$1" -- "$last")
}

_perfstat_offer_paths() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}

# This host's metrics, groups or events. compgen expands its words, so only plain names get through.
_perfstat_offer_names() {
    local kind
    for kind; do
        _perfstat_offer "$("${program%perfstat*}perfstatctl" list "$kind" --json 2>/dev/null |
            sed -nE 's|^\{"name":"([[:alnum:]_./-]+)".*|\1|p')"
    done
}

_perfstat_offer_pids() {
    local pids=(/proc/[0-9]*)
    _perfstat_offer "${pids[*]#/proc/}"
}

_perfstat_offer_value() {
    case $1 in
    --config | -o | --output | --host | --web.config.file) _perfstat_offer_paths -f ;;
    --catalog) _perfstat_offer_paths -d ;;
    -M | --metrics) _perfstat_offer_names metrics groups ;;
    -e | --events | --event) _perfstat_offer_names events ;;
    -C | --cpus) _perfstat_offer all ;;
    -p | --pid) _perfstat_offer_pids ;;
    --scopes) _perfstat_offer 'system socket node die core cpu' ;;
    --log-level) _perfstat_offer 'err warning notice info debug' ;;
    --reader) _perfstat_offer 'auto bpf syscall' ;;
    --bus) _perfstat_offer 'system session none' ;;
    esac
}

# Prints each spelling of each flag on a line, with "=" after one that takes a value. The argument is a command of
# perfstatctl. Without one, these are the flags of the program itself.
_perfstat_list_flags() {
    "$program" --help "$@" 2>/dev/null |
        sed -nE -e 's/^  (-.)?,? +(--[^ ]+) [A-Z].*/\1=\n\2=/p' -e 's/^  (-.)?,? +(--[^ ]+)  .*/\1\n\2/p'
}

_perfstat_list_commands() {
    "$program" --help 2>/dev/null | sed -nE 's/^  ([a-z]+) .*/\1/p'
}

# The arguments are the words so far that are neither flags nor their values.
_perfstat_offer_argument() {
    case $#:${1-} in
    0:) _perfstat_offer "help $(_perfstat_list_commands)" ;;
    1:help) _perfstat_offer "$(_perfstat_list_commands)" ;;
    1:get | 1:explain) _perfstat_offer_names metrics ;;
    1:watch | 1:unwatch) _perfstat_offer_pids ;;
    1:list) _perfstat_offer 'metrics groups events' ;;
    1:stat) _perfstat_offer_paths -c ;;
    1:catalog) _perfstat_offer import ;;
    1:decode | [12]:diff | 2:catalog) _perfstat_offer_paths -f ;;
    3:catalog) _perfstat_offer_paths -d ;;
    esac
}

_perfstat() {
    local program=${COMP_WORDS[0]/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} flags flag='' word i words=()
    flags=$(_perfstat_list_flags)
    COMPREPLY=()

    # Bash makes a word of its own of the "=" in --flag=value.
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == -- ]]; then
            if ((i + 1 == COMP_CWORD)); then _perfstat_offer_paths -c; else _perfstat_offer_paths -f; fi
            return
        elif [[ $flag ]]; then
            [[ $word == = ]] || flag=
        elif grep -qxFe "$word=" <<<"$flags"; then
            flag=$word
        elif [[ $word != -* ]]; then
            words+=("$word")
            flags=$(_perfstat_list_flags "${words[0]}")
        fi
    done

    if [[ $flag ]]; then
        current=${current#=}
        _perfstat_offer_value "$flag"
    elif [[ $program == *perfstatd || $current == -* ]]; then
        _perfstat_offer "$(grep -e ^-- <<<"${flags//=/}")"
    else
        _perfstat_offer_argument "${words[@]}"
    fi
}

complete -F _perfstat perfstatd perfstatctl
