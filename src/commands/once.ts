import { TenantBundles } from '../bundle/controller/tenant-bundles.js';
import { systemClock } from '../queue/clock.js';
import { WorkQueue } from '../queue/queue.js';
import { onAbort } from '../kube/abort.js';
import type { ObjectFilter } from '../mirror/controller.js';
import { TenantMirror } from '../mirror/tenant/tenant-mirror.js';
import { Report, type OutcomeListener } from '../runtime/report.js';
import type { Setup } from '../runtime/setup/setup.js';

export interface OneShotResult {
  readonly report: Report;
  readonly mirrors: readonly TenantMirror[];
}

export interface PassOptions {
  readonly mode: 'sync' | 'plan';
  readonly retryRefused?: boolean | undefined;
  /** The environment in which the bundles' sources are read. If omitted, no bundle runs. */
  readonly env?: NodeJS.ProcessEnv;
  readonly onEntry?: OutcomeListener;
  /** Limits the mirror's plan to some objects. */
  readonly only?: ObjectFilter;
  /** The bundles that the pass leaves out, by name. */
  readonly skippedBundles?: ReadonlyMap<string, unknown> | undefined;
  readonly signal: AbortSignal;
}

/** Makes one pass over every tenant, for `sync` and for the commands that only plan, such as `status`. */
export async function convergeOnce(
  { config, tenants }: Setup,
  { env, onEntry, skippedBundles, ...options }: PassOptions,
): Promise<OneShotResult> {
  const report = new Report(onEntry);
  const queue = new WorkQueue({ concurrency: config.concurrency });
  const mirrors = await Promise.all(
    tenants.map(async (setup) => {
      const pass = new AbortController();
      const stopListening = onAbort([options.signal], (reason) => pass.abort(reason));
      const observer = report.observer(`${setup.tenant.name}: `);
      const mirror = new TenantMirror({
        ...setup,
        ...options,
        rules: config,
        queue,
        clock: systemClock,
        observer,
        signal: pass.signal,
      });
      try {
        // Bundles go first, so that the mirror sees what they made.
        const shared = { ...setup, ...options, rules: config, clock: systemClock, observer, signal: pass.signal };
        const bundles = setup.tenant.bundles.filter(({ name }) => !skippedBundles?.has(name));
        if (env) await new TenantBundles({ ...shared, tenant: { ...setup.tenant, bundles }, env }).once();
        await mirror.once();
      } finally {
        stopListening();
        pass.abort();
      }
      return mirror;
    }),
  );
  return { report, mirrors };
}
