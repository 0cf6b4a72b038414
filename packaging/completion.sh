# shellcheck shell=bash
# Bash completion for perfstatd and perfstatctl. It needs nothing from the bash-completion package.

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
    local kind program=${COMP_WORDS[0]%perfstat*}perfstatctl
    for kind; do
        _perfstat_offer "$("$program" list "$kind" --json 2>/dev/null |
            sed -nE 's|^\{"name":"([[:alnum:]_./-]+)".*|\1|p')"
    done
}

_perfstat_offer_pids() {
    local pids=(/proc/[0-9]*)
    _perfstat_offer "${pids[*]#/proc/}"
}

_perfstat_offer_value() {
    case $1 in
    --config | -o | --host | --web.config.file) _perfstat_offer_paths -f ;;
    --catalog | --output) _perfstat_offer_paths -d ;;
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

_perfstat_takes_value() {
    [[ " --config --listen --web.listen-address -I --interval --window -M --metrics -e --events --scopes -C --cpus
        --counter-budget --catalog --reader --bus --log-level --count --cpu --thread -p --pid --for --by --range
        -o --output -G --cgroup --for-each-cgroup -t --tid --event --interval-print --interval-count -D --delay --timeout
        -r --repeat --warmup --pre --post -x --field-separator --log-fd --run --fail-above --host --web.config.file " =~ [[:space:]]"$1"[[:space:]] ]]
}

# The arguments are the words so far that are neither flags nor their values.
_perfstat_offer_argument() {
    case $#:${1-} in
    0:) _perfstat_offer 'status top get reload reset pause resume watch unwatch why stat diff list explain plan capture rules catalog
        doctor eval decode help' ;;
    1:get | 1:explain) _perfstat_offer_names metrics ;;
    1:watch | 1:unwatch) _perfstat_offer_pids ;;
    1:list) _perfstat_offer 'metrics groups events' ;;
    1:stat) _perfstat_offer_paths -c ;;
    1:catalog) _perfstat_offer import ;;
    1:decode | [12]:diff | 2:catalog) _perfstat_offer_paths -f ;;
    3:catalog) _perfstat_offer_paths -d ;;
    esac
}

# $1 is perfstatd, or a command of perfstatctl.
_perfstat_offer_flags() {
    local flags='--json' settings='--listen --web.listen-address --interval --window --metrics --events --scopes
        --cpus --counter-budget --catalog --thresholds --reader --web.config.file --auto-reload'
    case $1 in
    perfstatd) flags="$settings --print-config --check --strict --host --save-tracepoints" ;;
    top) flags+=' --count --cgroups' ;;
    get) flags+=' --cpu --thread --pid' ;;
    watch) flags+=' --metrics' ;;
    decode) flags+=' --summary' ;;
    pause) flags+=' --for' ;;
    stat) flags+=" $settings --count --summary --no-scale --pid --tid --per-thread --all-cpus --cpu --no-aggr --per-socket
        --per-die --per-core --per-node --cgroup --for-each-cgroup --event --detailed --interval-print --interval-count
        --delay --timeout --repeat --warmup --pre --post --field-separator --json-output --output --append --log-fd" ;;
    diff) flags+=" $settings --run --repeat --warmup --pre --post --all-cpus --event --detailed --fail-above --markdown" ;;
    why) flags+=" $settings --cgroup --pid" ;;
    list) flags+=" $settings --all --host" ;;
    eval) flags+=" $settings --batch" ;;
    rules) flags+=" $settings --by --range --output --host" ;;
    explain | plan) flags+=" $settings --host" ;;
    capture) flags+=" $settings --output" ;;
    doctor) flags+=" $settings" ;;
    esac
    _perfstat_offer "$flags --config --bus --log-level --help --version"
}

_perfstat() {
    local current=${COMP_WORDS[COMP_CWORD]} flag='' word i words=()
    COMPREPLY=()

    # Bash makes a word of its own of the "=" in --flag=value.
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == -- ]]; then
            if ((i + 1 == COMP_CWORD)); then _perfstat_offer_paths -c; else _perfstat_offer_paths -f; fi
            return
        elif [[ $flag ]]; then
            [[ $word == = ]] || flag=
        elif _perfstat_takes_value "$word"; then
            flag=$word
        elif [[ $word != -* ]]; then
            words+=("$word")
        fi
    done

    if [[ $flag ]]; then
        current=${current#=}
        _perfstat_offer_value "$flag"
    elif [[ ${COMP_WORDS[0]} == *perfstatd ]]; then
        _perfstat_offer_flags perfstatd
    elif [[ $current == -* ]]; then
        _perfstat_offer_flags "${words[0]-}"
    else
        _perfstat_offer_argument "${words[@]}"
    fi
}

complete -F _perfstat perfstatd perfstatctl
