import type { WatchStatus } from '../../converge/record/watch.js';
import { WorkQueue } from '../../queue/queue.js';
import { explainError } from '../../kube/errors.js';
import { BundleController, type BundleHealth } from './controller.js';
import type { BundlesOptions } from './options.js';
import { BundleRunner } from './runner.js';
import { decideTrigger } from './trigger.js';

const REPAIR_CONCURRENCY = 16;

/** The bundles of one tenant, except the suspended ones. */
export class TenantBundles {
  private readonly runners: readonly BundleRunner[];
  private readonly controllers: readonly BundleController[];

  constructor(private readonly options: BundlesOptions) {
    const queue = new WorkQueue({ concurrency: REPAIR_CONCURRENCY, clock: options.clock });
    this.runners = options.tenant.bundles
      .filter(({ suspend }) => !suspend)
      .map((one) => new BundleRunner(one, options));
    this.controllers = this.runners.map((runner) => new BundleController(runner, options, queue));
  }

  /**
   * Whether each bundle has been reconciled once. A failure counts, so a broken source does not make the tenant
   * unready.
   */
  get isReady(): boolean {
    return this.controllers.every(({ isReady }) => isReady);
  }

  get health(): BundleHealth[] {
    return this.controllers.map(({ health }) => health);
  }

  get recordWatches(): WatchStatus[] {
    return this.controllers.flatMap(({ recordWatch }) => recordWatch ?? []);
  }

  /** Keeps the bundles applied concurrently until the signal aborts. Every failure is retried. */
  async run(): Promise<void> {
    await Promise.all(this.controllers.map(async (controller) => controller.run()));
  }

  /** Applies or plans the newest revision of each bundle, in the order of the config. */
  async once(): Promise<void> {
    for (const runner of this.runners) {
      try {
        await runner.record.load();
        await runner.identifyCluster();
        const poll = await runner.source.poll();
        const trigger = decideTrigger(runner.triggerInput(poll, { isResyncDue: false, isRetryDue: true }));
        if (trigger.is === 'run') await runner.run(trigger, poll, trigger.reasons.join() === 'retry');
        else await runner.verifyAcceptedRevision();
      } catch (error) {
        this.options.signal.throwIfAborted();
        runner.reports.observer.failed(explainError(error));
      }
    }
  }
}
