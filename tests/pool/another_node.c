/* Preloaded, this makes a process run as on one of two login nodes whose locks are local, as on AFS.
   The other node has another name, and gets every lock. On this one, an fsync takes 20 ms. */
void *dlsym(void *, const char *);
char *strcpy(char *, const char *);
int usleep(unsigned);
#define REAL(name) ((int (*)(int, long, long))dlsym((void *)-1, name))

#ifdef OTHER
enum { F_GETLK = 5, F_SETLK = 6, F_SETLKW = 7, F_UNLCK = 2 };

int gethostname(char *name, unsigned long size) { return strcpy(name, "login2"), 0; }
int flock(int file, int operation) { return 0; }

int fcntl64(int file, int command, long argument) {
  if (command == F_GETLK) *(short *)argument = F_UNLCK;
  return command >= F_GETLK && command <= F_SETLKW ? 0 : REAL("fcntl64")(file, command, argument);
}

int fcntl(int file, int command, long argument) { return fcntl64(file, command, argument); }
#else
int fsync(int file) { return usleep(20000), REAL("fsync")(file, 0, 0); }
int fdatasync(int file) { return fsync(file); }
#endif
