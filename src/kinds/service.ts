import { mapValuesAt, parsePath, parsePaths, valuesAt } from '../json/path.js';
import { listAt, textAt, type Json } from '../json/value.js';
import { keyOf, type KubeObject } from '../kube/object.js';
import { alwaysFrozen, frozen, type Assessment, type KindFacts, type Swap } from './facts.js';
import { list, type Inquiry } from './inquiry.js';
import { pending, READY } from './readiness.js';

const NODE_PORTS = parsePaths('spec.ports[*].nodePort', 'spec.healthCheckNodePort');

const typeOf = (service: KubeObject): string | undefined => textAt(service, 'spec', 'type');
const staysBalanced = (live: KubeObject, next: KubeObject): boolean =>
  typeOf(live) === 'LoadBalancer' && typeOf(next) === 'LoadBalancer';

function addressesOf(service: KubeObject): Json[] {
  const addresses = [...valuesAt(service, parsePath('spec.clusterIP')), ...listAt(service, 'spec', 'clusterIPs')];
  return addresses.filter((address) => address !== 'None' && address !== '');
}

/** A dry run does not notice that another Service holds the address. */
function* assess({ wanted, live, consent }: Swap): Inquiry<Assessment> {
  const held = addressesOf(live);
  const asked = addressesOf(wanted);
  const unproven = asked.filter((address) => consent.strategy === 'create-first' || !held.includes(address));
  if (unproven.length > 0) {
    const holder = (yield* list(live)).find((other) =>
      addressesOf(other).some((address) => unproven.includes(address)),
    );
    if (holder)
      return { refusal: `the Service ${keyOf(holder.metadata)} holds the cluster IP that the replacement asks for` };
  }
  const consequences: string[] = [];
  if (held.length > 0 && !held.some((address) => asked.includes(address))) {
    consequences.push(`the address changes: cluster IP ${textAt(live, 'spec', 'clusterIP') ?? ''} is given up`);
  }
  if (typeOf(live) === 'LoadBalancer') consequences.push('the load balancer is made again, and its address may change');
  return { consequences };
}

export const service: KindFacts = {
  group: '',
  kind: 'Service',
  immutable: [
    frozen('spec.clusterIP', {
      when: (live, next) => typeOf(live) !== 'ExternalName' && typeOf(next) !== 'ExternalName',
    }),
    frozen('spec.loadBalancerClass', { when: staysBalanced }),
    frozen('spec.healthCheckNodePort', {
      when: (live, next) =>
        staysBalanced(live, next) &&
        [live, next].every((one) => textAt(one, 'spec', 'externalTrafficPolicy') === 'Local'),
    }),
  ],
  maxNameLength: 63,
  quotaFields: parsePaths('spec.type', 'spec.ports'),
  besideLive: (wanted, live) => {
    const held = NODE_PORTS.flatMap((path) => valuesAt(live, path));
    return NODE_PORTS.reduce(
      (object, path) => mapValuesAt(object, path, (port) => (held.includes(port) ? undefined : port)),
      wanted,
    );
  },
  readiness: (live) =>
    typeOf(live) === 'LoadBalancer' && listAt(live, 'status', 'loadBalancer', 'ingress').length === 0
      ? pending('it has no load-balancer address')
      : READY,
  assess,
};

export const endpointSlice: KindFacts = {
  group: 'discovery.k8s.io',
  kind: 'EndpointSlice',
  immutable: alwaysFrozen('addressType'),
  ownsNothing: true,
};
