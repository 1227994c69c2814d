import type { ConfigLoadingOptions } from '../../kube/auth/load-client-config.js';
import type { KubeObject } from '../../kube/object.js';
import type { TenantOnHost } from '../../mirror/mapping/mappers.js';
import type { Release } from '../release.js';

/** The release that a snapshot command acts on. A signal aborts the command by closing `release.host`. */
export interface SnapshotContext {
  readonly release: Release;
  readonly tenant: TenantOnHost;
  /** Finds the host's credentials, for port-forwarding and exec. */
  readonly loadingOptions: ConfigLoadingOptions;
  /** The syncer's Deployment. Each Job takes its image, pull Secrets and scheduling rules from it. */
  readonly syncer: KubeObject;
  /** The control plane's StatefulSet. */
  readonly controlPlane: KubeObject;
  /** The name of the Secret, in the release's namespace, that holds restic's environment variables. */
  readonly repositorySecret: string;
  /** When a wait gives up, as a value of `Date.now()`. */
  readonly deadlineMs: number;
  /** Tells the user what the command is doing or waiting for, in one sentence. */
  readonly progress: (text: string) => void;
}
