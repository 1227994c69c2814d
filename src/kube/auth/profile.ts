/** PEM text, given in base64 or in a file. */
export interface Pem {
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
export interface Login {
  readonly certificate?: Pem;
  readonly key?: Pem;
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
export interface Profile {
  /** The file or directory that this config came from, for use in messages. */
  readonly origin: string;
  readonly context?: string;
  readonly server: URL;
  readonly namespace: string;
  readonly authority?: Pem;
  readonly serverName?: string;
  readonly insecure: boolean;
  readonly proxyUrl?: string;
  readonly login: Login;
}
