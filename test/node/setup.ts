import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { tenantNamed, uniqueName } from './tenant.js';

declare module 'vitest' {
  export interface ProvidedContext {
    shared: { name: string; folder: string };
  }
}

/** Installs the tenant that the test files share. With VCSYNC_TEST_KEEP=NAME, it is kept from one run to the next. */
export default async function setup(project: TestProject) {
  const kept = process.env.VCSYNC_TEST_KEEP;
  const shared = { name: kept ?? uniqueName('vcsync-a'), folder: mkdtempSync(join(tmpdir(), 'vcsync-test-')) };
  const tenant = tenantNamed(shared.name, shared.folder);
  let forwarding: Awaited<ReturnType<typeof tenant.connect>> | undefined;
  const tearDown = async () => {
    await forwarding?.stop();
    rmSync(shared.folder, { recursive: true });
    if (!kept) await tenant.remove();
  };
  try {
    await tenant.installAudited({});
    forwarding = await tenant.connect();
    await tenant.dnsIsUp();
  } catch (error) {
    console.error(await tenant.diagnosis());
    await tearDown().catch(console.error);
    throw error;
  }
  project.provide('shared', shared);
  return tearDown;
}
