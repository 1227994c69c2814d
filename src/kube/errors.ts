import { at, listAt, textAt, type Json } from '../json/value.js';

/** The verb, resource and namespace of a request, as RBAC names them. */
export interface RequestAttributes {
  readonly verb: string;
  /** Such as `configmaps` or `pods/status`. For a non-resource request, this is the URL path. */
  readonly resource: string;
  readonly namespace?: string | undefined;
}

export interface StatusCause {
  reason?: string;
  field?: string;
  message?: string;
}

/** An error response from the API server or from a proxy in front of it. The message may quote the rejected object. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly code: number;
  /** Empty if the response was not a `Status`. */
  readonly reason: string;
  readonly causes: StatusCause[];
  /** The object that the `Status` refers to, if it names one. */
  readonly subject: { readonly name?: string; readonly kind?: string };
  readonly cluster: string;
  readonly verb: string;
  readonly resource: string;
  readonly namespace?: string;

  constructor(cluster: string, attributes: RequestAttributes, code: number, body?: Json) {
    const status = at(body, 'kind') === 'Status' ? body : undefined;
    super(textAt(status, 'message') ?? `${cluster} answered HTTP ${code} to ${attributes.verb} ${attributes.resource}`);
    this.code = code;
    this.reason = textAt(status, 'reason') ?? '';
    this.causes = listAt(status, 'details', 'causes').map((cause) => ({
      reason: textAt(cause, 'reason'),
      field: textAt(cause, 'field'),
      message: textAt(cause, 'message'),
    }));
    this.subject = { name: textAt(status, 'details', 'name'), kind: textAt(status, 'details', 'kind') };
    this.cluster = cluster;
    this.verb = attributes.verb;
    this.resource = attributes.resource;
    this.namespace = attributes.namespace;
  }
}

/** No usable response arrived. If the request was a write, the server may still have applied it. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';
  readonly cluster: string;
  readonly server: string;
  /**
   * Node's error code, such as `ECONNREFUSED`. It is `ETIMEDOUT` for a timeout, and `EBADANSWER` for a malformed
   * response.
   */
  readonly errno: string;
  readonly detail: string;

  constructor({ label, server }: { label: string; server: string }, errno: string, detail: string) {
    super(`no usable answer from ${label} at ${server}: ${detail}`);
    this.cluster = label;
    this.server = server;
    this.errno = errno;
    this.detail = detail;
  }
}

/** A kubeconfig is invalid or provides no credential. The message is one line, and says how to fix the problem. */
export class KubeconfigError extends Error {
  override readonly name = 'KubeconfigError';
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/** Returns the `code` of a Node system error, or an empty string for any other error. */
export function errnoOf(error: unknown): string {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : '';
}

// Authorization, admission and quota all respond with 403 Forbidden. Only this wording identifies an authorization
// denial.
const DENIAL =
  /^(?:\S+ (?:"[^"]*" )?is )?forbidden: User "(?<user>.*?)" cannot (?<verb>\S+) (?:path "(?<path>[^"]*)"|resource "(?<resource>[^"]*)" in API group "(?<group>[^"]*)"(?: in the namespace "(?<namespace>[^"]*)")?)/;

function denialOf(error: unknown): Partial<Record<string, string>> | undefined {
  return hasCode(error, 403) ? DENIAL.exec(error.message)?.groups : undefined;
}

/** Whether the error is a 403 for a missing RBAC permission, and not one from admission or quota. */
export function lacksPermission(error: unknown): boolean {
  return denialOf(error) !== undefined;
}

/** Describes an error in one line, and says how to fix it if it is a setup problem. The line contains no credential. */
export function explainError(error: unknown): string {
  return describeError(error).replace(/\s+/g, ' ').trim();
}

function describeError(error: unknown): string {
  if (error instanceof ConnectionError) return describeConnection(error);
  if (!(error instanceof ApiError)) return error instanceof Error ? error.message : String(error);
  if (error.code === 401) {
    return `${error.cluster} refused the credential (401); renew the token or certificate in its kubeconfig`;
  }
  const denial = denialOf(error);
  if (!denial) return error.message;
  const { user = '', verb = '', path = '', resource, group, namespace } = denial;
  if (user === 'system:anonymous') {
    return `${error.cluster} got no credential that it knows; give the context a user with a token or a client certificate`;
  }
  const what = resource?.replace(/^[^/]*/, (plural) => (group ? `${plural}.${group}` : plural)) ?? path;
  const [where, role] = namespace ? [`in namespace ${namespace}`, 'Role'] : ['cluster-wide', 'ClusterRole'];
  return `${error.cluster} does not let user "${user}" ${verb} ${what} ${where}; grant that RBAC permission with a ${role} and a ${role}Binding`;
}

function describeConnection({ cluster, server, errno, detail }: ConnectionError): string {
  const where = `${cluster} at ${server}`;
  if (errno === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return `the certificate of ${where} is for another name (${detail}); correct server in its kubeconfig, or set tls-server-name`;
  }
  if (errno === 'CERT_HAS_EXPIRED' || errno === 'CERT_NOT_YET_VALID') {
    return `the certificate of ${where} is not valid now (${detail}); renew it, or check this machine's clock`;
  }
  if (/ALERT_.*(CERTIFICATE|UNKNOWN_CA)/.test(errno)) {
    return `${where} refused the client certificate; renew it in the kubeconfig`;
  }
  if (/CERT|UNABLE_TO_VERIFY/.test(errno)) {
    return `the certificate of ${where} is not trusted (${detail}); put the cluster's CA in certificate-authority-data of its kubeconfig`;
  }
  if (errno === 'EMSGSIZE') return `${where} sent more than can be read (${detail})`;
  if (errno === 'EBADANSWER' || errno === 'EPROTO' || errno.startsWith('HPE_')) {
    return `${where} does not answer as a Kubernetes API server (${detail}); check server in its kubeconfig, and any proxy on the way`;
  }
  return `cannot reach ${where} (${detail}); check that it is running, and that server in its kubeconfig is right`;
}
