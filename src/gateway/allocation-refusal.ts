import { listAt, numberAt } from '../json/value.js';
import { hasCode, type StatusCause } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { addressesOf } from '../mirror/kinds/services/service-fields.js';

/** The host cannot allocate a cluster IP or node port that a Service names. The error does not reveal who holds it. */
export class AllocationRefused extends Error {
  override readonly name = 'AllocationRefused';

  constructor(
    readonly value: string | number,
    reason = `provided ${typeof value === 'string' ? 'IP' : 'port'} is already allocated`,
  ) {
    super(reason);
  }

  /** Returns the cause in the API server's wording, for the field of the tenant's Service that has the value. */
  causeIn(service: KubeObject): Required<StatusCause> {
    const { value, message } = this;
    const reason = 'FieldValueInvalid';
    if (typeof value === 'string') {
      const shown = JSON.stringify(addressesOf(service));
      return {
        reason,
        field: 'spec.clusterIPs',
        message: `Invalid value: ${shown}: failed to allocate IP ${value}: ${message}`,
      };
    }
    const index = listAt(service, 'spec', 'ports').findIndex((port) => numberAt(port, 'nodePort') === value);
    const field = index < 0 ? 'spec.healthCheckNodePort' : `spec.ports[${index}].nodePort`;
    return { reason, field, message: `Invalid value: ${value}: ${message}` };
  }
}

// Only the message tells an allocation failure from a validation error on the same field. A cluster IP outside the
// host's range is accepted: no other Service can hold it, and the two clusters may have different ranges.
const TAKEN_IP = /failed to allocate IP (\S+): provided IP is already allocated/;
const REFUSED_PORT = /provided port is (already allocated|not in the valid range[^:]*)$/;

/** Returns undefined unless the error says that a value in `sent` cannot be allocated. */
export function allocationRefusalIn(error: unknown, sent: KubeObject): AllocationRefused | undefined {
  for (const { field = '', message = '' } of hasCode(error, 422) ? error.causes : []) {
    const address = TAKEN_IP.exec(message)?.[1];
    if (address && addressesOf(sent).includes(address)) return new AllocationRefused(address);
    const index = Number(/^spec\.ports\[(\d+)\]\.nodePort$/.exec(field)?.[1]);
    const nodePort = numberAt(listAt(sent, 'spec', 'ports')[index], 'nodePort');
    const reason = REFUSED_PORT.exec(message)?.[0];
    if (nodePort && reason) return new AllocationRefused(nodePort, reason);
  }
  return undefined;
}
