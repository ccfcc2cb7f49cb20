// Linux system calls that neither Node nor Bun offers.
import { dlopen, ptr, read } from "bun:ffi";
import { cannotConfine } from "../protocol.ts";

export type Architecture = "x64" | "arm64";

/** Each call's number on x64, then on arm64 where it has one. */
// biome-ignore format: a table
const NUMBERS = {
  prctl: [157, 167], capget: [125, 90], capset: [126, 91], socket: [41, 198], socketpair: [53, 199],
  open: [2], openat: [257, 56], openat2: [437, 437], truncate: [76, 45], prlimit64: [302, 261],
  kill: [62, 129], tkill: [200, 130], tgkill: [234, 131], rt_sigqueueinfo: [129, 138], rt_tgsigqueueinfo: [297, 240],
  pidfd_send_signal: [424, 424], io_uring_setup: [425, 425], bpf: [321, 280],
  chmod: [90], fchmod: [91, 52], fchmodat: [268, 53], fchmodat2: [452, 452],
  chown: [92], fchown: [93, 55], lchown: [94], fchownat: [260, 54],
  utime: [132], utimes: [235], futimesat: [261], utimensat: [280, 88],
  setxattr: [188, 5], lsetxattr: [189, 6], fsetxattr: [190, 7], setxattrat: [463, 463], file_setattr: [469, 469],
  removexattr: [197, 14], lremovexattr: [198, 15], fremovexattr: [199, 16], removexattrat: [466, 466],
  add_key: [248, 217], request_key: [249, 218], keyctl: [250, 219], mq_open: [240, 180],
  shmget: [29, 194], shmat: [30, 196], shmctl: [31, 195], msgget: [68, 186], msgsnd: [69, 189], msgrcv: [70, 188],
  msgctl: [71, 187], semget: [64, 190], semop: [65, 193], semctl: [66, 191], semtimedop: [220, 192],
  unlink: [87], unlinkat: [263, 35], mkdir: [83], mkdirat: [258, 34], pidfd_open: [434, 434],
  rename: [82], renameat: [264, 38], renameat2: [316, 276], link: [86], linkat: [265, 37],
  seccomp: [317, 277], ioctl: [16, 29], ppoll: [271, 73], sendmsg: [46, 211], recvmsg: [47, 212],
  bind: [49, 200], setsockopt: [54, 208],
  landlock_create_ruleset: [444, 444], landlock_add_rule: [445, 445], landlock_restrict_self: [446, 446],
} satisfies Record<string, number[]>;

export type Syscall = keyof typeof NUMBERS;

export function syscallNumber(call: Syscall, architecture: Architecture): number | undefined {
  return NUMBERS[call][architecture === "x64" ? 0 : 1];
}

/** `call` returns the error's number, negated, when it fails. A string argument is passed as C reads it. */
export type Kernel = {
  architecture: Architecture;
  call(name: Syscall, ...args: (number | string | NodeJS.TypedArray)[]): number;
};

export function openKernel(): Kernel {
  const architecture = process.arch;
  if (architecture !== "x64" && architecture !== "arm64")
    throw cannotConfine(`there is no sandbox for ${architecture}.`);
  const { syscall, __errno_location } = dlopen("libc.so.6", {
    syscall: { args: Array(6).fill("i64"), returns: "i32" },
    __errno_location: { returns: "ptr" },
  }).symbols;
  const errno = __errno_location() as ReturnType<typeof ptr>;
  const call: Kernel["call"] = (name, ...given) => {
    const args = [0, 1, 2, 3, 4]
      .map((at) => given[at] ?? 0)
      .map((arg) => (typeof arg === "string" ? Buffer.from(`${arg}\0`) : arg));
    const result = syscall(
      syscallNumber(name, architecture),
      ...args.map((arg) => (typeof arg === "number" ? arg : ptr(arg))),
    );
    return result < 0 ? -read.i32(errno) : result;
  };
  return { architecture, call };
}

export const O_PATH = 0o10000000;

/** Has the kernel kill this process when its parent ends. */
export function tieToParent(kernel: Kernel): number {
  const [PR_SET_PDEATHSIG, SIGKILL] = [1, 9];
  return kernel.call("prctl", PR_SET_PDEATHSIG, SIGKILL);
}

/** Sends a descriptor over a Unix socket. Without one to send, it receives one, or -1. */
export function passDescriptor(kernel: Kernel, socket: number, descriptor?: number): number {
  // One buffer holds msghdr, its iovec, its cmsghdr and the one byte of data.
  const message = new BigUint64Array(13);
  const at = (word: number): bigint => BigInt(ptr(message) + 8 * word);
  const SCM_RIGHTS = (1n << 32n) | 1n;
  message.set([0n, 0n, at(7), 1n, at(9), 24n, 0n, at(12), 1n, 20n, SCM_RIGHTS, BigInt(descriptor ?? 0)]);
  const bytes = kernel.call(descriptor === undefined ? "recvmsg" : "sendmsg", socket, message);
  return bytes === 1 ? Number(message[11]) : -1;
}
