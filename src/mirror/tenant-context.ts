import type { RulesConfig, TenantConfig } from '../config/schema.js';
import type { ClusterClient } from '../converge/cluster-client.js';
import type { ConvergeContext } from '../converge/context.js';
import type { DeletionBrake } from './brake/deletion-brake.js';
import type { ResourceSyncers } from './cache/resource-syncers.js';
import type { PodOwner } from './pod-owner/pod-owner.js';

/** The context that all passes over one tenant's objects share. */
export interface TenantContext {
  readonly tenant: TenantConfig;
  readonly rules: RulesConfig;
  readonly virtual: ClusterClient;
  readonly syncers: ResourceSyncers;
  readonly brake: DeletionBrake;
  readonly converge: ConvergeContext;
  /** Undefined if Pods are not mirrored, and under `hostNamespaces`, where each host namespace owns its Pods. */
  readonly podOwner?: PodOwner | undefined;
}
