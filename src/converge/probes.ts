import type { Answer, Inquiry, Probe, Refusal } from '../kinds/inquiry.js';
import { hasCode, lacksPermission } from '../kube/errors.js';
import { isNamespaceTerminating } from '../kube/namespace-errors.js';
import { apiVersionOf, type KubeObject, type Resource } from '../kube/object.js';
import type { ClusterClient } from './cluster-client.js';

/** The cluster and the resource that an object's probes are sent to. */
interface ProbeTarget {
  readonly client: ClusterClient;
  readonly resource: Resource;
}

/** Returns the error as a refusal if the server rejected the object itself. Any other error is thrown again. */
export function asRefusal(error: unknown): Refusal {
  const isRefusal = hasCode(error, 400, 403, 413, 422) || (hasCode(error, 409) && error.reason === 'AlreadyExists');
  if (!isRefusal || lacksPermission(error) || isNamespaceTerminating(error)) throw error;
  const { code, reason, message, causes } = error;
  return { code, reason, message, causes };
}

export async function resourceOf(
  { client, resource }: ProbeTarget,
  { apiVersion, kind }: Pick<KubeObject, 'apiVersion' | 'kind'>,
): Promise<Resource> {
  const isOwn = kind === resource.kind && apiVersion === apiVersionOf(resource);
  return isOwn ? resource : client.discovery.kind(apiVersion, kind);
}

/** Sends one live read or dry run. */
export async function sendProbe(target: ProbeTarget, probe: Probe): Promise<Answer> {
  const { cluster } = target.client;
  if (probe.ask === 'get') {
    const object = await cluster.get(await resourceOf(target, probe.of), probe);
    return { objects: object ? [object] : [] };
  }
  if (probe.ask === 'list') {
    const { namespace, labelSelector } = probe;
    return { objects: await cluster.list(await resourceOf(target, probe.of), { namespace, labelSelector }) };
  }
  try {
    if (probe.ask === 'dryCreate')
      return { objects: [await cluster.create(target.resource, probe.object, { dryRun: true })] };
    const { body, type } = probe.patch;
    return { objects: [await cluster.patch(target.resource, probe.object.metadata, body, { type, dryRun: true })] };
  } catch (error) {
    return { objects: [], refusal: asRefusal(error) };
  }
}

/** Runs a pure function that yields probes, and returns its result. */
export async function answerProbes<Result>(
  inquiry: Inquiry<Result>,
  answer: (probe: Probe) => Promise<Answer>,
): Promise<Result> {
  let step = inquiry.next({ objects: [] });
  while (!step.done) step = inquiry.next(await answer(step.value));
  return step.value;
}
