/** PEM text, given in base64 or in a file. */
export interface PemSource {
  readonly data?: string;
  readonly file?: string;
}

export interface ExecPlugin {
  readonly apiVersion: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly installHint?: string;
  readonly provideClusterInfo: boolean;
  /** The cluster's `client.authentication.k8s.io/exec` extension. */
  readonly clusterConfig?: unknown;
}

/** How a user authenticates. It corresponds to a `user` entry of a kubeconfig. */
export interface AuthInfo {
  readonly certificate?: PemSource;
  readonly key?: PemSource;
  readonly token?: string;
  readonly tokenFile?: string;
  readonly username?: string;
  readonly password?: string;
  readonly exec?: ExecPlugin;
  /** The `Impersonate-*` headers. */
  readonly impersonation?: Readonly<Record<string, string | string[]>>;
}

/**
 * A cluster's address and how to authenticate to it, from a kubeconfig or a Pod's ServiceAccount. Paths are absolute.
 */
export interface ClientConfig {
  /** The file or directory that this config came from, for use in messages. */
  readonly origin: string;
  readonly context?: string;
  readonly server: URL;
  readonly namespace: string;
  readonly certificateAuthority?: PemSource;
  readonly serverName?: string;
  readonly insecure: boolean;
  readonly proxyUrl?: string;
  readonly authInfo: AuthInfo;
}
