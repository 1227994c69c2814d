import type { RulesConfig } from '../config/schema.js';
import { converge, type Scope } from '../converge/converge.js';
import { settledAs, type Outcome } from '../converge/outcome.js';
import { nameHash } from '../converge/names.js';
import type { Verdict } from '../converge/record.js';
import type { Target } from '../converge/target.js';
import { storeVerdicts, verdict } from '../converge/verdicts.js';
import { equal } from '../json/value.js';
import { resourceName, type KubeObject, type ObjectName } from '../kube/object.js';
import type { Brake } from './brake.js';
import { noticeOf, type Events } from './events.js';
import type { Flow } from './flow.js';
import { Untranslatable, type Refer } from './kind.js';
import { translate } from './translate.js';

/** What every object of one tenant shares. */
export interface Tenancy {
  readonly name: string;
  /** By resource name. */
  readonly flows: ReadonlyMap<string, Flow>;
  readonly rules: RulesConfig;
  readonly scope: Scope;
  readonly brake: Brake;
  readonly events: Events;
}

function referrer({ flows }: Tenancy): Refer {
  return (resource, name, field) => {
    const flow = flows.get(resourceName(resource));
    if (!flow)
      throw new Untranslatable(
        field,
        `it names a ${resource.kind}, and ${resource.plural} are not mirrored for this tenant`,
      );
    return flow.naming.copyOf(name);
  };
}

function targetOf(tenancy: Tenancy, flow: Flow, name: ObjectName, source: KubeObject | undefined): Target {
  const { kind, config, naming } = flow;
  const { brake, events, rules } = tenancy;
  const copyOf = (object: KubeObject | undefined): KubeObject | undefined =>
    object && translate(object, kind, naming, referrer(tenancy));
  const wanted = copyOf(source);
  return {
    key: flow.keyOf(name),
    site: flow.to,
    resource: kind.resource,
    name: naming.copyOf(name),
    wanted,
    policy: {
      adopt: config.adopt,
      onDrift: config.onDrift,
      compare: { style: 'copy', whole: kind.whole ?? [], ignored: config.hostOwned },
      rules,
      subject: { ...name, labels: source?.metadata.labels, tenant: tenancy.name },
      hold: brake.reason,
    },
    claim: (live) => naming.claim(live, name, source?.metadata.uid),
    cache: flow.copies,
    nameIsUnique: naming.mode === 'translate',
    confirm: async () => {
      const fresh = await flow.readSource(name);
      // After the read, so that the answer cannot have come from a cluster that was swapped in unnoticed.
      await brake.identify();
      return brake.reason === undefined && equal(copyOf(fresh), wanted);
    },
    announce: source && (async (one) => events.emit(source, noticeOf(one))),
  };
}

/** Leaves any copy as it is, and makes these the verdicts on it. */
async function leave(
  { scope, events }: Tenancy,
  flow: Flow,
  name: ObjectName,
  source?: KubeObject,
  verdicts: Verdict[] = [],
): Promise<Outcome> {
  const announce = source && (async (one: Verdict): Promise<void> => events.emit(source, noticeOf(one)));
  const fresh = scope.mode === 'plan' ? [] : await storeVerdicts(scope.record, flow.keyOf(name), verdicts, announce);
  return { ...settledAs(flow.naming.copyOf(name).name, verdicts), fresh };
}

/** Converges the copy of one source, which is undefined where it calls for none. */
export async function reconcile(
  tenancy: Tenancy,
  flow: Flow,
  name: ObjectName,
  source: KubeObject | undefined,
): Promise<Outcome> {
  if (!source && !flow.config.prune) return leave(tenancy, flow, name);
  let target: Target;
  try {
    target = targetOf(tenancy, flow, name, source);
  } catch (error) {
    if (!(error instanceof Untranslatable)) throw error;
    const basis = nameHash(`${source?.metadata.uid ?? ''} ${error.message}`);
    return leave(tenancy, flow, name, source, [verdict('refused', basis, [error.field], error.message)]);
  }
  const outcome = await converge(target, tenancy.scope);
  const { change, waiting } = outcome;
  if (source && tenancy.scope.mode === 'execute' && waiting === undefined) {
    if (change?.drift !== undefined)
      await tenancy.events.emit(source, {
        type: 'Warning',
        reason: 'DriftReverted',
        message: `${change.drift} on the host; reverted`,
      });
    if (change?.action === 'replace' && !(target.key in tenancy.scope.record.state.replacing)) {
      await tenancy.events.emit(source, {
        type: 'Normal',
        reason: 'Replaced',
        message: `the host's copy was replaced (${change.strategy ?? ''}) to change ${change.fields.join(', ')}`,
      });
    }
  }
  return outcome;
}
