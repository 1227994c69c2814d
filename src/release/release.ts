import { badFlag } from '../yaml/input-error.js';
import { SECRETS } from '../converge/record/store.js';
import { textAt } from '../json/value.js';
import type { Cluster } from '../kube/client/cluster.js';
import { connect } from '../kube/client/connect.js';
import { KubeconfigError } from '../kube/errors.js';
import type { ConfigLoadingOptions } from '../kube/auth/load-client-config.js';
import type { KubeObject, ObjectName } from '../kube/object.js';

// The chart uses these names and labels too. They must not change, because an upgrade must find the installed objects.

export const RELEASE_LABEL = 'vcsync.io/release';
export const COMPONENT_LABEL = 'vcsync.io/component';
export const API_SERVER_PORT = 6443;

export type SecretPart = 'authority' | 'control-plane' | 'syncer' | 'kubeconfig';
type ReleasePart = SecretPart | 'api' | 'gateway' | 'config' | 'certificates';

/** The data of a Secret, decoded to text. */
export type SecretFiles = Readonly<Record<string, string>>;

export interface ReleaseFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
}

/** One release of the chart on a host cluster, whether Helm or the operator installed it. */
export class Release {
  constructor(
    readonly host: Cluster,
    readonly namespace: string,
    readonly name: string,
  ) {}

  nameOf(part: ReleasePart): ObjectName {
    return { namespace: this.namespace, name: `${this.name}-${part}` };
  }

  /** Returns the DNS name of one of the release's Services in the host cluster. */
  dnsNameOf(part: 'api' | 'gateway'): string {
    return `${this.name}-${part}.${this.namespace}.svc`;
  }

  /** The API server's URL inside the host cluster. It is the release's URL unless the values set `controlPlane.url`. */
  get internalUrl(): string {
    return `https://${this.dnsNameOf('api')}`;
  }

  owns({ metadata }: KubeObject): boolean {
    return textAt(metadata.labels, RELEASE_LABEL) === this.name;
  }

  /** Gets one of the release's Secrets. Throws if a Secret with that name exists but does not belong to the release. */
  async secret(part: SecretPart): Promise<KubeObject | undefined> {
    const secret = await this.host.get(SECRETS, this.nameOf(part));
    if (!secret || this.owns(secret)) return secret;
    throw new Error(
      `the Secret ${secret.metadata.name} lacks the label ${RELEASE_LABEL}=${this.name}, so it is not ours; ` +
        `add the label if you copied the Secret for this release, or else use another release name`,
    );
  }
}

export function filesOf(secret: KubeObject | undefined): SecretFiles {
  const data = (secret?.data ?? {}) as Record<string, string>;
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));
}

/** Validates a flag's HTTPS URL, and returns it without a trailing slash. */
export function parseServerUrl(flag: string, text: string): string {
  const url = URL.parse(text);
  if (url?.protocol !== 'https:') throw badFlag(flag, 'must be a URL such as https://team-a.example.com:6443');
  return url.origin + url.pathname.replace(/\/+$/, '');
}

/** Returns the options that find the host's kubeconfig in the same order as kubectl does. */
export function hostLoadingOptions(
  { kubeconfig, context }: ReleaseFlags,
  env: NodeJS.ProcessEnv,
): ConfigLoadingOptions {
  return { label: 'the host', kubeconfig, context, env, prefer: 'kubeconfig' };
}

function checkName(text: string | undefined): void {
  if (text === undefined || /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text)) return;
  throw badFlag(
    JSON.stringify(text),
    'cannot be the name of a release or a namespace; use at most 63 lower-case letters, digits and dashes',
  );
}

/** Returns a client for the host that the flags name. */
export async function connectToHost(
  flags: ReleaseFlags,
  { env, signal }: { env: NodeJS.ProcessEnv; signal: AbortSignal },
): Promise<Cluster> {
  checkName(flags.namespace);
  try {
    return await connect({ ...hostLoadingOptions(flags, env), signal });
  } catch (error) {
    throw error instanceof KubeconfigError ? badFlag('--kubeconfig', error.message) : error;
  }
}

export async function openRelease(
  name: string,
  flags: ReleaseFlags,
  context: { env: NodeJS.ProcessEnv; signal: AbortSignal },
): Promise<Release> {
  checkName(name);
  const host = await connectToHost(flags, context);
  return new Release(host, flags.namespace ?? host.defaultNamespace, name);
}
