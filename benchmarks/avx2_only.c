/* Shows a process a processor with AVX2 and nothing newer. Linux on x86-64, loaded with LD_PRELOAD.
 *
 * The libraries' own switches do not suffice: OpenVINO's matrix products still use AVX-512 under ONEDNN_MAX_CPU_ISA.
 * So the kernel is asked to trap the CPUID instruction, and the trap answers it with the newer features cleared. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define CPUID_OPCODE 0xA20F
#define EXTENDED_FEATURES 7
/* The bits of AVX-512, VNNI and AMX in that leaf. Its later subleaves hold only newer features. */
#define NEWER_IN_EBX 0xDC230000u
#define NEWER_IN_ECX 0x00005842u
#define NEWER_IN_EDX 0x03C0010Cu

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (*(unsigned short *)registers[REG_RIP] != CPUID_OPCODE) {
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == EXTENDED_FEATURES && subleaf == 0) {
        b &= ~NEWER_IN_EBX;
        c &= ~NEWER_IN_ECX;
        d &= ~NEWER_IN_EDX;
    } else if (leaf == EXTENDED_FEATURES) {
        a = b = c = d = 0;
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

/* torch's loaders would put their own handler in place of ours. */
int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    int (*real)(int, const struct sigaction *, struct sigaction *) = dlsym(RTLD_NEXT, "sigaction");
    return real(number, number == SIGSEGV && action && action->sa_sigaction != answer ? NULL : action, old);
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) || allow_cpuid(0)) {
        perror("This machine cannot hide its processor's features");
        _exit(1);
    }
}
