# Appends the state to the file, in the form that record.rs reads.
__tollrun_status=$?
if [ -z "${__tollrun_saved-}" ]; then
    __tollrun_saved=1
    unset __tollrun_text
    # A limit on the size of files must not kill the shell now.
    \trap '' XFSZ
    {
        \printf '%s\0' "${PWD-}"
        \pwd -P
        \printf '\0'
        /usr/bin/env -0 && \printf end
    } >>"${__tollrun_path-}" || :
fi
__tollrun_return() { return "$1"; }
__tollrun_return "$__tollrun_status" && :
