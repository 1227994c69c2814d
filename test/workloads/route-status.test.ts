import { expect, it } from 'vitest';
import { GATEWAY_KINDS } from '../../src/mirror/kinds/traffic/gateways.js';

it("a route's status tells apart Gateways that have the same name in different namespaces", () => {
  const route = (namespace: string, parentRefs: object[]) => ({ metadata: { namespace }, spec: { parentRefs } });
  const statusWith = (parentRefs: any[]) => ({ parents: parentRefs.map((parentRef) => ({ parentRef })) });
  const ours = [{ name: 'gw' }, { namespace: 'b', name: 'gw' }];
  const onHost = ['team-a', 'team-b'].map((namespace) => ({ namespace, name: 'gw' }));
  const context: any = { source: route('a', ours), copy: route('team-a', onHost) };
  // A controller may leave out the route's own namespace.
  const status = statusWith([onHost[1], onHost[0], { name: 'gw' }]);
  expect(GATEWAY_KINDS.get('httproutes')!.translateStatus!(status, context)).toEqual(
    statusWith([ours[1], ours[0], ours[0]]),
  );
});
