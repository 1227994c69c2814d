// What is done to a run at one of its points, and how each perturbation is known to have hit.
import type { Fault, ProxiedRequest, Rule } from '../../support/proxy.js';
import { isLease, SIDES, within, type Side } from '../stage.js';
import type { CaseRun } from './case-run.js';
import type { Point } from './points.js';
import type { Instance } from './programs.js';

/** The state of one perturbation in one run. */
export interface Perturbation {
  hasHit: boolean;
  /** Whether the deletion brake is a right answer to it. */
  readonly maySetBrake?: boolean;
  onRequest?(side: Side, request: ProxiedRequest): Promise<Fault | undefined>;
  /** Called before a write is passed on. */
  onWrite?(name: string, sender: Instance): Fault | undefined | Promise<Fault | undefined>;
  onEvent?(name: string, side: Side, watch: ProxiedRequest, event: any): void;
  /** Returns whether it did anything. */
  onStepDone?(): Promise<boolean>;
}

export interface Case {
  /** Such as `kill before host create pods team-host/web #1`. */
  readonly name: string;
  perturb(run: CaseRun): Perturbation;
}

const hasLanded = ({ answered = 500 }: ProxiedRequest) => answered < 300;
/** How long a program is given to list again, or to react to an older view. It sets the pace, and decides no check. */
const REACTION_MS = 5_000;

function kill(when: 'before' | 'after', point: Point): Case {
  const perturb = (run: CaseRun) => {
    const strike = (sender: Instance) => {
      self.hasHit = true;
      run.crash(sender);
    };
    const self: Perturbation = {
      hasHit: false,
      onWrite(name, sender) {
        if (self.hasHit || name !== point.name) return undefined;
        if (when === 'before') return (strike(sender), { reset: true });
        const after = (request: ProxiedRequest) => {
          if (hasLanded(request) && !self.hasHit) strike(sender);
        };
        return { after };
      },
    };
    return self;
  };
  return { name: `kill ${when} ${point.name}`, perturb };
}

/** The watch shows nothing from this event on. It then ends with a 410, so that only a new list shows what happened. */
function missEvent(point: Point): Case {
  const perturb = (run: CaseRun) => {
    const self: Perturbation = {
      hasHit: false,
      onEvent(name, side, watch) {
        if (self.hasHit || name !== point.name) return;
        self.hasHit = true;
        const proxy = run.world.proxies[side];
        proxy.holdEvents((other) => other === watch);
        run.interrupt(async () => {
          await run.goOnUnseen();
          const { length } = proxy.openWatches();
          proxy.breakWatches(410, (other) => other === watch);
          await within(REACTION_MS, () => proxy.openWatches().length >= length);
        });
      },
    };
    return self;
  };
  return { name: `miss ${point.name}`, perturb };
}

/** An API server that lags behind etcd still answers lists and reads from etcd. Only its watches are late. */
function lag(side: Side, point: Point): Case {
  const perturb = (run: CaseRun) => {
    let rule: Rule | undefined;
    const self: Perturbation = {
      hasHit: false,
      onWrite(name) {
        if (name === point.name) rule ??= run.world.proxies[side].holdEvents((watch) => !isLease(watch));
        return undefined;
      },
      onEvent(_, eventSide) {
        if (self.hasHit || !rule || eventSide !== side) return;
        self.hasHit = true;
        run.interrupt(async () => {
          await run.goOnUnseen();
          rule?.release();
        });
      },
    };
    return self;
  };
  return { name: `lag of ${side} from ${point.name}`, perturb };
}

/** A get has no way to ask for an exact revision, so the server is asked for a list of that one name. */
async function getAt(run: CaseRun, side: Side, request: ProxiedRequest, query: Record<string, string>): Promise<Fault> {
  const { resource, name = '' } = request;
  const group = /^\/apis\/([^/]+)/.exec(request.path)?.[1];
  const search = new URLSearchParams({ ...query, fieldSelector: `metadata.name=${name}` });
  const path = `${request.path.replace(/\/[^/]+$/, '')}?${search.toString()}`;
  const { apiVersion, kind, items } = await run.read(side, path);
  if (items?.[0]) return { body: { apiVersion, kind: kind.replace(/List$/, ''), ...items[0] } };
  const status = { apiVersion: 'v1', kind: 'Status', status: 'Failure', reason: 'NotFound', code: 404 };
  const details = { name, group, kind: resource };
  return { status: 404, body: { ...status, message: `${resource} "${name}" not found`, details } };
}

/**
 * A cluster that went back in time ends its watches, and answers lists and reads from before the write. New watches
 * show nothing. Writes still reach the present state, so a wrong one does real harm. This happens twice: when the
 * write's step is done, and when the next one is. The step's command, if it has one, is run again meanwhile.
 */
function rewind(side: Side, point: Point): Case {
  const perturb = (run: CaseRun) => {
    const proxy = run.world.proxies[side];
    let query: Record<string, string> | undefined;
    let [isRewound, timesLeft] = [false, 2];
    const self: Perturbation = {
      hasHit: false,
      maySetBrake: true,
      async onWrite(name) {
        if (query || name !== point.name) return undefined;
        const { resourceVersion } = (await run.read(side, '/api/v1/namespaces?limit=1')).metadata;
        query = { resourceVersion, resourceVersionMatch: 'Exact' };
        return undefined;
      },
      async onRequest(requestSide, request) {
        if (!isRewound || !query || requestSide !== side || !request.resource || isLease(request)) return undefined;
        if (request.subresource || request.query.continue || !['get', 'list'].includes(request.verb)) return undefined;
        self.hasHit = true;
        return request.verb === 'list' ? { query } : getAt(run, side, request, query);
      },
      async onStepDone() {
        if (!query || timesLeft-- <= 0) return false;
        run.trace(`${side} goes back to revision ${query.resourceVersion}`);
        const isFollowed = (watch: ProxiedRequest) => !isLease(watch);
        const rule = proxy.holdEvents(isFollowed);
        const watchCount = proxy.openWatches(isFollowed).length;
        const startMs = performance.now();
        isRewound = true;
        proxy.breakWatches(410, isFollowed);
        const hasRepeated = run.repeatCommand();
        const hasListed = () => proxy.openWatches(isFollowed).length >= watchCount;
        await within(REACTION_MS, () => hasListed() && hasRepeated());
        // The time that the new lists took shows how slow the machine is now.
        await run.lull(REACTION_MS, Math.min(performance.now() - startMs, REACTION_MS) / 2);
        run.trace(`${side} is back in the present`);
        isRewound = false;
        rule.release();
        return true;
      },
    };
    return self;
  };
  return { name: `rewind of ${side} to before ${point.name}`, perturb };
}

/** Every case for the points of a clean run. A cluster that was never read, or sent no later event, cannot be stale. */
export function casesOf(points: readonly Point[], sidesRead: ReadonlySet<Side>): Case[] {
  return points.flatMap((point, index) => {
    if (point.is === 'event') return missEvent(point);
    const hasLaterEvent = (side: Side) => points.slice(index).some((one) => one.is === 'event' && one.side === side);
    return [
      kill('before', point),
      kill('after', point),
      ...SIDES.filter(hasLaterEvent).map((side) => lag(side, point)),
      ...SIDES.filter((side) => sidesRead.has(side)).map((side) => rewind(side, point)),
    ];
  });
}
