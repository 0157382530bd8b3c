/* Preloaded to kill the process group before the Nth change to the file system under a directory.
 * INTERRUPT_ROOT: the directory. INTERRUPT_STEP: N. INTERRUPT_COUNTER: a file that grows by one
 * byte for each change, so that child processes share the count. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void count_step(const char *path) {
    const char *root = getenv("INTERRUPT_ROOT");
    if (strncmp(path, root, strlen(root)) != 0)
        return;
    int counter = open(getenv("INTERRUPT_COUNTER"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    if (write(counter, ".", 1) != 1 || lseek(counter, 0, SEEK_CUR) >= atoi(getenv("INTERRUPT_STEP")))
        kill(0, SIGKILL);
    close(counter);
}

#define CALL_NEXT(function, ...) ((typeof(&function))dlsym(RTLD_NEXT, #function))(__VA_ARGS__)

int rename(const char *source, const char *destination) {
    count_step(destination);
    return CALL_NEXT(rename, source, destination);
}

int unlink(const char *path) {
    struct stat status;
    if (lstat(path, &status) == 0)
        count_step(path);
    return CALL_NEXT(unlink, path);
}

int mkdir(const char *path, mode_t mode) {
    count_step(path);
    return CALL_NEXT(mkdir, path, mode);
}

int rmdir(const char *path) {
    count_step(path);
    return CALL_NEXT(rmdir, path);
}

int symlink(const char *target, const char *path) {
    count_step(path);
    return CALL_NEXT(symlink, target, path);
}
