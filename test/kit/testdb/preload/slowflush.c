// Preloaded into Postgres, this slows the call that flushes its log. The file
// that SLOWFLUSH_FILE names holds the delay in milliseconds.
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long delay_ms(void) {
	long ms = 0;
	FILE *file = fopen(getenv("SLOWFLUSH_FILE"), "r");
	if (file != NULL) {
		if (fscanf(file, "%ld", &ms) != 1)
			ms = 0;
		fclose(file);
	}
	return ms;
}

static long now_ms(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int fdatasync(int fd) {
	// The delay is read again and again, so that lowering it frees a flush that has begun.
	for (long start = now_ms(); now_ms() - start < delay_ms();)
		usleep(10000);
	return syscall(SYS_fdatasync, fd);
}

// Postgres gives each of its processes a session, and Linux may share the
// processors by session. A few busy ones would then starve the test and all its servers.
pid_t setsid(void) {
	return setpgid(0, 0) == 0 ? getpid() : -1;
}
