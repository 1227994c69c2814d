// Builds the program with one guard taken out, to show that the suite would notice.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Plugin } from 'esbuild';
import { bundle } from '../../hack/bundle.js';

interface Removal {
  readonly file: string;
  readonly text: string;
  readonly without: string;
}

const EXECUTOR = 'converge/executor.ts';

export const GUARDS: Record<string, Removal[]> = {
  /** An unmarked object at a copy's name is left alone. */
  ownership: [{ file: 'converge/decide/decide.ts', text: "policy.adopt === 'never'", without: 'false' }],
  /** A Pod that has had a node, or a PVC that has had a volume, gets no second copy. */
  spent: [
    { file: 'mirror/lifecycle/run-once.ts', text: 'if (isCopyGone && mayHaveRun(context))', without: 'if (false)' },
    { file: 'mirror/lifecycle/holds-data.ts', text: 'if (isCopyGone && wasBound(source))', without: 'if (false)' },
  ],
  /** A key whose work has failed is tried again. */
  retry: [{ file: 'queue/sub-queue.ts', text: 'if (failures < maxAttempts)', without: 'if (false)' }],
  /** A replica reads the clock before each write. */
  fence: [{ file: 'runtime/tenants/managed-tenant.ts', text: 'heldLease?.assertHeld()', without: 'undefined' }],
  /** What a write depends on is read live first. */
  confirm: [{ file: EXECUTOR, text: 'if (request.confirm && !(await request.confirm()))', without: 'if (false)' }],
  /** A write that the deletion brake forbids is not sent. */
  brake: [{ file: EXECUTOR, text: 'request.brakeReason?.()', without: 'undefined' }],
  /** A delete names the UID that it is meant for. */
  uid: [{ file: 'kube/client/cluster.ts', text: 'preconditions: { uid: options.uid,', without: 'preconditions: {' }],
  /** An object is read live before it is deleted, in case it has changed or is no longer ours. */
  'live-check': [{ file: EXECUTOR, text: 'if (isStillUnwanted) {', without: 'if (false) {' }],
  /** Secret values are removed from the server's answer to a write. */
  redaction: [{ file: EXECUTOR, text: 'request.sensitive ?? []', without: '[]' }],
};

/** Throws if the guard is no longer where it was. */
export function withoutGuard(name: string): Plugin {
  const edited = new Map(
    GUARDS[name]!.map(({ file, text, without }) => {
      const path = fileURLToPath(new URL(`../../src/${file}`, import.meta.url));
      const parts = readFileSync(path, 'utf8').split(text);
      if (parts.length !== 2) throw new Error(`src/${file} must have "${text}" once; update test/faults/guards.ts`);
      return [path, parts.join(without)];
    }),
  );
  return {
    name: `without-${name}`,
    setup: (build) =>
      build.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        edited.has(path) ? { contents: edited.get(path), loader: 'ts' } : undefined,
      ),
  };
}

/** Builds the program in a directory of its own, so that dist/ never lacks a guard. Returns the path of the program. */
export async function buildProgram(directory: string, guardToRemove: string | undefined): Promise<string> {
  await bundle(join(directory, 'dist'), guardToRemove ? [withoutGuard(guardToRemove)] : []);
  writeFileSync(join(directory, 'package.json'), '{ "type": "module" }');
  // The operator looks for its chart beside dist/.
  cpSync(new URL('../../config/chart', import.meta.url), join(directory, 'config', 'chart'), { recursive: true });
  return join(directory, 'dist', 'vcsync.js');
}
