__tollrun_trap() {
    \trap "$@" || return
    [ "${1-}" = -- ] && shift
    case ${1--} in
    - | [0-9] | [0-9][0-9] | [Ee][Xx][Ii][Tt]) __tollrun_action= ;;
    *) __tollrun_action=$1 && shift ;;
    esac
    case " $* " in
    *" "[Ee][Xx][Ii][Tt]" "* | *" 0 "*)
        # The state of a subshell is not the one to save.
        [ "$(exec /bin/sh -c 'echo $PPID')" != $$ ] || \trap "$__tollrun_hook$__tollrun_action" EXIT
        ;;
    esac
}
alias trap=__tollrun_trap
