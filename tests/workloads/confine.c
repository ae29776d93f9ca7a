/* Runs a command as a container would: without capabilities, and under a seccomp filter that
 * stops perf_event_open. As in Docker's default profile, --cap-add PERFMON keeps that
 * capability and lets the call through.
 * Usage: confine eperm|enosys|kill [--cap-add PERFMON] COMMAND [ARG...] */
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int install_filter(unsigned int action)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(code[0]), code };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	int perfmon = argc > 4 && !strcmp(argv[2], "--cap-add") && !strcmp(argv[3], "PERFMON");
	char **command = argv + (perfmon ? 4 : 2);
	unsigned int action = SECCOMP_RET_ERRNO | EPERM;

	if (perfmon)
		action = SECCOMP_RET_ALLOW;
	else if (!strcmp(argv[1], "enosys"))
		action = SECCOMP_RET_ERRNO | ENOSYS;
	else if (!strcmp(argv[1], "kill"))
		action = SECCOMP_RET_KILL_PROCESS;

	/* This fails for anyone but root, who alone has any to lose. */
	for (int capability = 0; capability < 64; capability++)
		if (!perfmon || capability != CAP_PERFMON)
			prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
	if (!install_filter(action))
		execvp(command[0], command);
	perror("confine");
	return 2;
}
