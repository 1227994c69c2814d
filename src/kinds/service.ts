import { mapValuesAt, parsePath, parsePaths, valuesAt } from '../json/path.js';
import { at, listAt, textAt, type Json } from '../json/value.js';
import { keyOf, type KubeObject } from '../kube/object.js';
import {
  alwaysImmutable,
  immutableField,
  type ReplaceAssessment,
  type KindFacts,
  type ReplaceRequest,
} from './facts.js';
import { list, type Inquiry } from './inquiry.js';
import { pending, READY } from './readiness.js';

const NODE_PORTS = parsePaths('spec.ports[*].nodePort', 'spec.healthCheckNodePort');
const USUAL_NODE_PORTS = { least: 30_000, most: 32_767 };

const typeOf = (service: KubeObject): string | undefined => textAt(service, 'spec', 'type');
const staysLoadBalancer = (live: KubeObject, next: KubeObject): boolean =>
  typeOf(live) === 'LoadBalancer' && typeOf(next) === 'LoadBalancer';

function addressesOf(service: KubeObject): Json[] {
  const addresses = [...valuesAt(service, parsePath('spec.clusterIP')), ...listAt(service, 'spec', 'clusterIPs')];
  return addresses.filter((address) => address !== 'None' && address !== '');
}

const nodePortsOf = (service: KubeObject): number[] =>
  NODE_PORTS.flatMap((path) => valuesAt(service, path)).filter(
    (port): port is number => typeof port === 'number' && port > 0,
  );

function nodePortQuota(service: KubeObject): number {
  if (typeOf(service) !== 'NodePort' && typeOf(service) !== 'LoadBalancer') return 0;
  const isAllocated = at(service, 'spec', 'allocateLoadBalancerNodePorts') !== false;
  return listAt(service, 'spec', 'ports').filter((port) => isAllocated || at(port, 'nodePort')).length;
}

/** Checks for what a dry run misses: a cluster IP that another Service uses, or a node port that is out of range. */
function* addressOrPortProblem({ wanted, live, options }: ReplaceRequest): Inquiry<string | undefined> {
  const freed = options.strategy === 'create-first' ? [] : addressesOf(live);
  const addresses = addressesOf(wanted).filter((address) => !freed.includes(address));
  const ports = nodePortsOf(wanted).filter(
    (port) => !nodePortsOf(live).includes(port) && (port < USUAL_NODE_PORTS.least || port > USUAL_NODE_PORTS.most),
  );
  if (addresses.length + ports.length === 0) return undefined;
  const services = yield* list(live);
  const holder = services.find((other) => addressesOf(other).some((address) => addresses.includes(address)));
  if (holder) return `the Service ${keyOf(holder.metadata)} holds the cluster IP that the replacement asks for`;
  const inUse = services.flatMap(nodePortsOf);
  const unverifiedPort = ports.find((port) => !inUse.some((used) => used < port) || !inUse.some((used) => used > port));
  return unverifiedPort === undefined
    ? undefined
    : `the node port ${unverifiedPort} may be outside the cluster's range, which a dry run cannot tell; apply that port on its own first`;
}

function* assessReplace(request: ReplaceRequest): Inquiry<ReplaceAssessment> {
  const refusal = yield* addressOrPortProblem(request);
  if (refusal !== undefined) return { refusal };
  const { wanted, live } = request;
  const held = addressesOf(live);
  const asked = addressesOf(wanted);
  const consequences: string[] = [];
  if (held.length > 0 && !held.some((address) => asked.includes(address))) {
    consequences.push(`the address changes: cluster IP ${textAt(live, 'spec', 'clusterIP') ?? ''} is given up`);
  }
  if (typeOf(live) === 'LoadBalancer') consequences.push('the load balancer is made again, and its address may change');
  return { consequences };
}

/**
 * A replacement that is built from the live Service keeps its allocated values, unless a new cluster IP or type rules
 * them out.
 */
function instanceFields(next: KubeObject, live: KubeObject): string[][] {
  const differs = (field: string): boolean => at(next, 'spec', field) !== at(live, 'spec', field);
  const hasNodePorts = typeOf(next) === 'NodePort' || typeOf(next) === 'LoadBalancer';
  return [
    ...(differs('clusterIP') ? ['clusterIPs', 'ipFamilies'] : []),
    ...(differs('type') && !hasNodePorts ? ['ports', 'externalTrafficPolicy'] : []),
  ].map((field) => ['spec', field]);
}

export const service: KindFacts = {
  group: '',
  kind: 'Service',
  immutable: [
    immutableField('spec.clusterIP', {
      when: (live, next) => typeOf(live) !== 'ExternalName' && typeOf(next) !== 'ExternalName',
    }),
    immutableField('spec.loadBalancerClass', { when: staysLoadBalancer }),
    immutableField('spec.healthCheckNodePort', {
      when: (live, next) =>
        staysLoadBalancer(live, next) &&
        [live, next].every((one) => textAt(one, 'spec', 'externalTrafficPolicy') === 'Local'),
    }),
  ],
  unremovableFields: (live) => (textAt(live, 'spec', 'clusterIP') === 'None' ? parsePaths('spec.clusterIP') : []),
  instanceFields,
  maxNameLength: 63,
  quotaFields: (wanted, live) =>
    nodePortQuota(wanted) > nodePortQuota(live) ||
    (typeOf(wanted) === 'LoadBalancer' && !staysLoadBalancer(live, wanted))
      ? parsePaths('spec')
      : [],
  forDryRunCreate: (wanted, live) => {
    const held = NODE_PORTS.flatMap((path) => valuesAt(live, path));
    return NODE_PORTS.reduce(
      (object, path) => mapValuesAt(object, path, (port) => (held.includes(port) ? undefined : port)),
      wanted,
    );
  },
  readiness: (live) =>
    typeOf(live) === 'LoadBalancer' &&
    listAt(live, 'status', 'loadBalancer', 'ingress').length === 0 &&
    listAt(live, 'spec', 'externalIPs').length === 0
      ? pending('it has no load-balancer address')
      : READY,
  assessReplace,
};

export const endpointSlice: KindFacts = {
  group: 'discovery.k8s.io',
  kind: 'EndpointSlice',
  immutable: alwaysImmutable('addressType'),
  hasNoDependents: true,
};
