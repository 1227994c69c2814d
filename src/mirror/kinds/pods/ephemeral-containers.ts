// Ephemeral containers, which `kubectl debug` adds to a running Pod. One cannot be edited or removed, so one that is
// refused gets a terminated status with the reason, and is never sent again.
import { at, listAt, objectAt, textAt, withValueAt, type Json } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';
import { statusWrite } from '../write-builders.js';
import { withDownwardApi } from './downward-api.js';
import { references } from './references.js';
import { isolationRefusals } from './security.js';
import { serviceVariables } from './service-env.js';

const REFUSED = 'Refused';
/** What a container runtime reports for a container that could not start. */
const START_ERROR_EXIT_CODE = 128;
const STATUSES = 'ephemeralContainerStatuses';

const nameOf = (container: Json): string => textAt(container, 'name') ?? '';

/** The statuses of a tenant's Pod that say that an ephemeral container was refused. */
export function refusedContainerStatuses(pod: KubeObject): Json[] {
  return listAt(pod, 'status', STATUSES).filter((status) => at(status, 'state', 'terminated', 'reason') === REFUSED);
}

function endAsRefused(source: KubeObject, container: Json, message: string): Write {
  const name = nameOf(container);
  const terminated = { exitCode: START_ERROR_EXIT_CODE, reason: REFUSED, message };
  const ended = {
    name,
    image: at(container, 'image'),
    imageID: '',
    ready: false,
    restartCount: 0,
    state: { terminated },
  };
  const status = { ...objectAt(source, 'status'), [STATUSES]: [...listAt(source, 'status', STATUSES), ended] };
  return {
    ...statusWrite('source', source, status),
    label: `the refusal of its ephemeral container ${name}`,
    event: { reason: REFUSED, message: `the ephemeral container ${name} will not run: ${message}` },
  };
}

function addToCopy(container: Json, copy: KubeObject, context: SyncContext): Write {
  const { source, tenant } = context;
  const spec = { hostUsers: at(copy, 'spec', 'hostUsers'), ephemeralContainers: [container] };
  const refusals = isolationRefusals({ ...source, metadata: { name: '' }, spec }, tenant);
  if (refusals.length > 0)
    return endAsRefused(source, container, refusals.map(({ field, reason }) => `${field}: ${reason}`).join('. '));

  const pod = withDownwardApi(references({ ...source, spec }, context.refer), source);
  const variables = serviceVariables(context).map(([name, value]) => ({ name, value }));
  const added = listAt(context.withPatches(pod), 'spec', 'ephemeralContainers').map((one) => ({
    ...objectAt(one),
    env: [...variables, ...listAt(one, 'env')],
  }));
  const isFirst = listAt(source, 'spec', 'ephemeralContainers')[0] === container;
  const containers = [...listAt(copy, 'spec', 'ephemeralContainers'), ...added];
  return {
    on: 'copy',
    // A recorded refusal is found by its label, and format version 1 has this one label for all containers.
    label: isFirst ? 'its ephemeral containers' : `its ephemeral container ${nameOf(container)}`,
    do: 'update',
    object: copy,
    next: withValueAt(copy, ['spec', 'ephemeralContainers'], containers),
    subresource: 'ephemeralcontainers',
    ifRefused: (message) => endAsRefused(source, container, message),
  };
}

/** Each container has a write of its own, so that one which the host refuses does not hold up the others. */
export function addEphemeralContainers(context: SyncContext, copy: KubeObject): Write[] {
  const handled = [...listAt(copy, 'spec', 'ephemeralContainers'), ...refusedContainerStatuses(context.source)];
  return listAt(context.source, 'spec', 'ephemeralContainers')
    .filter((container) => !handled.some((other) => nameOf(other) === nameOf(container)))
    .map((container) => addToCopy(container, copy, context));
}
