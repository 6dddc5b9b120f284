. "$JOBS/c.sh"

version() { cmake --version | sed -n '1s/.* //p'; }

prepare() {
    write_program
    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.24)
project(app C)
include(FetchContent)
FetchContent_Declare(greeting URL $INDEX/greeting.tar.gz)
FetchContent_MakeAvailable(greeting)
add_executable(main main.c \${greeting_SOURCE_DIR}/greeting.c)
enable_testing()
add_test(main main)
END
}

first() { { cmake -B build; cmake --build build; ctest --test-dir build; } >&2; build/main; }

again() { { cmake -B build; cmake --build build --clean-first; ctest --test-dir build; } >&2; build/main; }
