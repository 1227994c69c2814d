import { listFields } from '../../converge/decide/problems.js';
import { keyOf } from '../../kube/object.js';
import { classRefusal } from '../api/class-values.js';
import { TENANT_CLASSES } from '../api/resources.js';
import type { TenantClass } from '../api/tenant-class.js';
import type { Tenant } from '../api/tenant.js';
import { planRollout, rolloutMemberOf, type RolloutMember, type RolloutPlan } from '../rollout.js';
import { conditionOf, withConditions, writeStatus, type ConditionUpdate } from './conditions.js';
import type { OperatorContext, TenantState } from './context.js';
import { revisionOf, wantedFor } from './wanted.js';

const STATE_MESSAGES = {
  Complete: 'no Tenant waits for its turn; one that is refused says why in its own conditions',
  Progressing: 'the Tenants are taking the new revision',
  Paused: 'spec.rollout.maxConcurrent is 0; raise it to go on',
};

function conditionsFor(tenantClass: TenantClass, { state, failed }: RolloutPlan): ConditionUpdate[] {
  const remedy = 'correct the class or those Tenants, or list them under spec.rollout.ignore';
  const { reason, message } = classRefusal(tenantClass) ?? {
    reason: `Rollout${state}`,
    message:
      state === 'Stopped' ? `${listFields(failed)} did not become ready again; ${remedy}` : STATE_MESSAGES[state],
  };
  const isStalled = reason === 'InvalidClass' || state === 'Stopped';
  return [
    { type: 'Ready', holds: !isStalled && state === 'Complete', reason, message },
    { type: 'Stalled', holds: isStalled, reason, message: isStalled ? message : '' },
  ];
}

/** Plans the rollout of each class from the caches, and keeps the class's status. */
export class ClassRollouts {
  constructor(
    private readonly context: OperatorContext,
    private readonly states: ReadonlyMap<string, TenantState>,
  ) {}

  tenantsOf(className: string): Tenant[] {
    return ([...this.context.watches.tenants.values()] as Tenant[]).filter(({ spec }) => spec.className === className);
  }

  plan(tenantClass: TenantClass): RolloutPlan {
    const revision = revisionOf(tenantClass, this.context.chart);
    const members = this.tenantsOf(tenantClass.metadata.name).map((tenant) => this.memberOf(tenant, revision));
    return planRollout({ revision, settings: tenantClass.spec?.rollout, members, nowMs: Date.now() });
  }

  /** Writes the class's status, and returns the Tenants whose turn their own status does not show yet. */
  async reconcile(name: string): Promise<{ dueTenants: string[]; requeueAfterMs?: number | undefined }> {
    const { watches, client, chart, events } = this.context;
    const tenantClass: TenantClass | undefined = watches.classes.get(name);
    if (!tenantClass) return { dueTenants: [] };
    const [plan, tenants, revision] = [this.plan(tenantClass), this.tenantsOf(name), revisionOf(tenantClass, chart)];
    const updates = conditionsFor(tenantClass, plan);
    const stalled = updates.find(({ type, holds }) => type === 'Stalled' && holds);
    const written = await writeStatus(client.cluster, TENANT_CLASSES, tenantClass, {
      observedGeneration: tenantClass.metadata.generation,
      conditions: withConditions(tenantClass, updates),
      revision,
      tenants: tenants.length,
      updatedTenants: tenants.filter(({ status }) => status?.classRevision === revision).length,
    });
    watches.classes.observe(written);
    if (stalled?.message && conditionOf(tenantClass, 'Stalled')?.message !== stalled.message)
      await events.emit(tenantClass, { type: 'Warning', reason: stalled.reason, message: stalled.message });
    const isDue = (tenant: Tenant): boolean => {
      const turn = plan.turns.get(keyOf(tenant.metadata));
      const shown = conditionOf(tenant, 'Applied')?.reason;
      if (turn?.type === 'wait') return shown !== turn.reason;
      const isInstalled = tenant.status?.classRevision !== undefined;
      return turn?.type === 'update' && isInstalled && conditionOf(tenant, 'Stalled')?.status !== 'True';
    };
    const dueTenants = tenants.filter(isDue).map(({ metadata }) => keyOf(metadata));
    return { dueTenants, requeueAfterMs: plan.requeueAfterMs };
  }

  private memberOf(tenant: Tenant, revision: string): RolloutMember {
    const isOutdated = (tenant.status?.classRevision ?? revision) !== revision;
    return rolloutMemberOf(tenant, isOutdated && this.isRefused(tenant));
  }

  private isRefused(tenant: Tenant): boolean {
    const state = this.states.get(keyOf(tenant.metadata));
    const wanted = wantedFor(tenant, state?.applied?.installed, this.context);
    return wanted.type === 'refused' || state?.rejected?.inputs === wanted.inputs;
  }
}
