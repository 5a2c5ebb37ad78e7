# Sourced before a rewritten script. __lb_gate, which starts gate.py, is defined just before this file.

: & wait  # nothing else runs in the background here, and a script may read $!

__lb_run() {
    local __lb_site=$1
    shift
    case ${1-} in
        "" | trap | kill | disown) return 0 ;;
        exec)
            shift
            __lb_run "$__lb_site" "$@"
            exit
            ;;
        command | builtin)
            case ${2-} in
                -v | -V) "$@" ;;
                *) __lb_run "$__lb_site" "${@:2}" ;;
            esac
            return
            ;;
        eval)
            eval "$(__lb_gate eval "$__lb_site" "${@:2}")"
            return
            ;;
        source | .)
            source "$(__lb_gate source "$__lb_site" "$2")" "${@:3}"
            return
            ;;
    esac
    case $1:$(type -t -- "$1") in
        *:function | *:builtin) "$@" ;;
        *) __lb_gate run "$__lb_site" "$@" ;;
    esac
}
