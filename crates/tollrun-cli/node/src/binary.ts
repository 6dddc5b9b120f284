/** Finds the tollrun program that came with this package. */

import { fileURLToPath } from "node:url";

import { TollrunError } from "./errors.js";

/** `PATH` is not searched, since another release's program may be there, or one that a command has planted. */
export function findBinary(): string {
  const { platform, arch, env } = process;
  if (env.TOLLRUN_BINARY) return env.TOLLRUN_BINARY;
  if (platform !== "linux" || !["x64", "arm64"].includes(arch)) {
    const supported = `tollrun is for Linux on x86-64 and arm64, and this is ${platform} on ${arch}`;
    throw new TollrunError("failed", `${supported}; use it in a Linux container or virtual machine`);
  }
  return fileURLToPath(new URL(`../bin/linux-${arch}/tollrun`, import.meta.url));
}
