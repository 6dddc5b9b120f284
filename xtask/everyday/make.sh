. "$JOBS/c.sh"

version() { echo "$(make --version | sed -n '1s/.* //p'), gcc $(gcc -dumpversion)"; }

prepare() {
    write_program
    cat >Makefile <<END
ARCHIVE = \$(or \$(XDG_CACHE_HOME),\$(HOME)/.cache)/app/greeting.tar.gz
test: main ; ./main
main: main.o greeting/greeting.o
greeting/greeting.c: \$(ARCHIVE) ; tar xmf \$<
\$(ARCHIVE): ; curl -fsS --netrc-optional --create-dirs -o \$@ $INDEX/greeting.tar.gz
END
}

first() { make -sj2; }

again() { rm -r greeting main main.o; make -sj2; }
