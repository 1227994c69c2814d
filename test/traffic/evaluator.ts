// Decides whether NetworkPolicies allow a connection, as Kubernetes' API reference defines it. It shares no code with
// the syncer, and knows IPv4 only.

export interface Endpoint {
  ip: string;
  /** Undefined for an address outside the cluster. */
  pod?: any;
}

export interface Connection {
  from: Endpoint;
  to: Endpoint;
  port: number;
  protocol?: string;
}

export interface Network {
  policies: any[];
  /** The labels of each namespace, besides its name. */
  namespaces?: Record<string, Record<string, string>>;
  /** Some network plugins match a Pod's address against an `ipBlock`, and others do not. */
  blocksMatchPods?: boolean;
}

function selects(selector: any, labels: Record<string, string> = {}): boolean {
  const meets = ({ key, operator, values }: any) =>
    ({
      In: values?.includes(labels[key]),
      NotIn: !values?.includes(labels[key]),
      Exists: key in labels,
      DoesNotExist: !(key in labels),
    })[operator as 'In'];
  return (
    Object.entries(selector?.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
    (selector?.matchExpressions ?? []).every(meets)
  );
}

function isInCidr(ip: string, cidr: string): boolean {
  const [start, length] = cidr.split('/');
  const prefixOf = (address: string) =>
    Math.floor(address.split('.').reduce((sum, byte) => sum * 256 + Number(byte), 0) / 2 ** (32 - Number(length)));
  return prefixOf(ip) === prefixOf(start!);
}

function isPeer(network: Network, policy: any, peer: any, { ip, pod }: Endpoint): boolean {
  if (peer.ipBlock) {
    const { cidr, except = [] } = peer.ipBlock;
    if (pod && !network.blocksMatchPods) return false;
    return isInCidr(ip, cidr) && !except.some((one: string) => isInCidr(ip, one));
  }
  if (!pod) return false;
  const { namespace, labels } = pod.metadata;
  const isInNamespace = peer.namespaceSelector
    ? selects(peer.namespaceSelector, { ...network.namespaces?.[namespace], 'kubernetes.io/metadata.name': namespace })
    : namespace === policy.metadata.namespace;
  return isInNamespace && selects(peer.podSelector, labels);
}

function isPort(entry: any, { to, port, protocol = 'TCP' }: Connection): boolean {
  if ((entry.protocol ?? 'TCP') !== protocol) return false;
  if (typeof entry.port !== 'string')
    return entry.port === undefined || (entry.port <= port && port <= (entry.endPort ?? entry.port));
  return (to.pod?.spec.containers ?? [])
    .flatMap(({ ports = [] }: any) => ports)
    .some((one: any) => one.name === entry.port && one.containerPort === port && (one.protocol ?? 'TCP') === protocol);
}

export function allowsDirection(network: Network, type: 'Ingress' | 'Egress', connection: Connection): boolean {
  const [{ pod }, other] = type === 'Ingress' ? [connection.to, connection.from] : [connection.from, connection.to];
  const selecting = network.policies.filter(
    ({ metadata, spec }) =>
      metadata.namespace === pod?.metadata.namespace &&
      spec.policyTypes.includes(type) &&
      selects(spec.podSelector, pod.metadata.labels),
  );
  const anyOf = (list: any[] | undefined, test: (item: any) => boolean) => !list?.length || list.some(test);
  return (
    selecting.length === 0 ||
    selecting.some((policy) =>
      (policy.spec[type.toLowerCase()] ?? []).some(
        (rule: any) =>
          anyOf(rule.ports, (entry) => isPort(entry, connection)) &&
          anyOf(rule.from ?? rule.to, (peer) => isPeer(network, policy, peer, other)),
      ),
    )
  );
}

export const allows = (network: Network, connection: Connection): boolean =>
  allowsDirection(network, 'Egress', connection) && allowsDirection(network, 'Ingress', connection);
