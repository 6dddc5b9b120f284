# What the jobs of make and CMake share.

publish() {
    mkdir greeting
    echo 'const char *greeting(void) { return "hello"; }' >greeting/greeting.c
    tar czf greeting.tar.gz greeting
}

write_program() {
    echo "machine $NAME login me password secret-token" >~/.netrc
    printf '#include <stdio.h>\nconst char *greeting(void);\nint main(void) { puts(greeting()); }\n' >main.c
}
