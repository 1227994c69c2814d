// The states of one tenant in a running process, and the transitions between them. This file does no I/O.
import type { TenantMirror } from '../../mirror/tenant/tenant-mirror.js';
import type { HeldLease } from '../election/held-lease.js';

/** What allows this replica to write for a tenant: its Lease, or a config without leader election. */
export type Leadership = { readonly by: 'lease'; readonly lease: HeldLease } | { readonly by: 'noElection' };

export type TenantState =
  /** This replica does not hold the Lease. It serves only the gateway. */
  | { readonly is: 'standby'; readonly reason: string }
  /** This replica may write, and the mirror is waiting for its turn to start. */
  | { readonly is: 'starting'; readonly reason: string; readonly leadership: Leadership }
  | { readonly is: 'running'; readonly reason: string; readonly leadership: Leadership; readonly mirror: TenantMirror }
  /** The mirror has found an error in the config, and stays stopped until the next reload. */
  | { readonly is: 'failed'; readonly reason: string; readonly leadership: Leadership }
  /** No new work starts, and running requests are finishing. */
  | { readonly is: 'stopping'; readonly reason: string };

/** What the current config says about a tenant. */
export type TenantMode = 'election' | 'noElection' | 'removed';

export type TenantEvent =
  | { readonly is: 'configured'; readonly mode: TenantMode }
  | { readonly is: 'leaseAcquired'; readonly lease: HeldLease }
  | { readonly is: 'leaseDraining'; readonly reason: string }
  /** The jobs that needed the Lease have ended. */
  | { readonly is: 'drained'; readonly mode: TenantMode }
  | { readonly is: 'mirrorStarted'; readonly mirror: TenantMirror }
  | { readonly is: 'mirrorEnded'; readonly mirror: TenantMirror; readonly reason: string }
  | { readonly is: 'mirrorFailed'; readonly reason: string };

export const INITIAL_STATE: TenantState = { is: 'standby', reason: 'waiting for the Lease' };

/** Returns undefined in the states in which this replica must not start work for the tenant. */
export function leadershipOf(state: TenantState): Leadership | undefined {
  return 'leadership' in state ? state.leadership : undefined;
}

function withoutLease(mode: TenantMode): TenantState {
  switch (mode) {
    case 'election':
      return INITIAL_STATE;
    case 'noElection':
      return { is: 'starting', reason: 'leader election is off', leadership: { by: 'noElection' } };
    case 'removed':
      return { is: 'stopping', reason: 'it has left the config, or the process is stopping' };
  }
}

function afterConfig(state: TenantState, mode: TenantMode): TenantState {
  if (state.is === 'stopping') return state;
  if (state.is === 'standby' || mode === 'removed') return withoutLease(mode);
  const { leadership } = state;
  if (mode === 'election' && leadership.by === 'noElection') return withoutLease(mode);
  return state.is === 'failed' ? { is: 'starting', reason: 'the config was reloaded', leadership } : state;
}

/** Returns the same state for an event that does not apply, such as the end of a mirror that was replaced already. */
export function nextState(state: TenantState, event: TenantEvent): TenantState {
  const leadership = leadershipOf(state);
  switch (event.is) {
    case 'configured':
      return afterConfig(state, event.mode);
    case 'leaseAcquired':
      return { is: 'starting', reason: 'it has the Lease', leadership: { by: 'lease', lease: event.lease } };
    case 'leaseDraining':
      return { is: 'stopping', reason: event.reason };
    case 'drained':
      return withoutLease(event.mode);
    case 'mirrorStarted':
      return leadership ? { is: 'running', reason: 'the mirror has started', leadership, mirror: event.mirror } : state;
    case 'mirrorEnded':
      if (state.is !== 'running' || state.mirror !== event.mirror) return state;
      return { is: 'starting', reason: event.reason, leadership: state.leadership };
    case 'mirrorFailed':
      return leadership ? { is: 'failed', reason: event.reason, leadership } : state;
  }
}
