import type { Answer, Inquiry, Probe, Refusal } from '../kinds/inquiry.js';
import { hasCode, lacksRight } from '../kube/errors.js';
import { apiVersionOf, type KubeObject, type Resource } from '../kube/object.js';
import type { Target } from './target.js';

/** The server's verdict on the object itself. Anything else says nothing about it, and is thrown again. */
export function asRefusal(error: unknown): Refusal {
  const isVerdict = hasCode(error, 400, 403, 413, 422) || (hasCode(error, 409) && error.reason === 'AlreadyExists');
  if (!isVerdict || lacksRight(error) || error.causes.some(({ reason }) => reason === 'NamespaceTerminating'))
    throw error;
  const { code, reason, message, causes } = error;
  return { code, reason, message, causes };
}

export async function resourceOf(
  { client, resource }: Target,
  { apiVersion, kind }: Pick<KubeObject, 'apiVersion' | 'kind'>,
): Promise<Resource> {
  const isOwn = kind === resource.kind && apiVersion === apiVersionOf(resource);
  return isOwn ? resource : client.discovery.kind(apiVersion, kind);
}

async function answer(target: Target, probe: Probe): Promise<Answer> {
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
    if (probe.ask === 'dryCreate') await cluster.create(target.resource, probe.object, { dryRun: true });
    else
      await cluster.patch(target.resource, probe.object.metadata, probe.patch.body, {
        type: probe.patch.type,
        dryRun: true,
      });
    return { objects: [] };
  } catch (error) {
    return { objects: [], refusal: asRefusal(error) };
  }
}

/** Runs an inquiry to its result, answering its probes from the target's cluster. */
export async function inquire<Result>(
  target: Target,
  inquiry: Inquiry<Result>,
  clean: (refusal: Refusal) => Refusal,
): Promise<Result> {
  let step = inquiry.next({ objects: [] });
  while (!step.done) {
    const { objects, refusal } = await answer(target, step.value);
    step = inquiry.next({ objects, refusal: refusal && clean(refusal) });
  }
  return step.value;
}
