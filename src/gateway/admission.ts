import type { IncomingMessage, ServerResponse } from 'node:http';
import { stringifyJson } from '../json/text.js';
import { at, isObject, objectAt, textAt, type Json, type JsonObject } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { jsonIn } from '../kube/transport.js';
import { Rejection } from './context.js';

export const ADMISSION_PATH = '/admit/services';

/** The API server takes 3 MiB, and adds field managers to that. */
const MAX_REVIEW_BYTES = 8 * 2 ** 20;

/** What to say of a new Service. It is never refused here: that is for the API server and the mirror. */
export interface Admission {
  /** The Service with its name, annotations and spec as they should be. */
  readonly service?: KubeObject;
  /** Shown to whoever creates it. */
  readonly warning?: string;
}

async function readReview(request: IncomingMessage): Promise<JsonObject> {
  if (request.method !== 'POST') throw new Rejection(405, 'a review is sent with POST');
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= MAX_REVIEW_BYTES) chunks.push(chunk);
  }
  if (bytes > MAX_REVIEW_BYTES) throw new Rejection(413, 'the review is over 8 MiB');
  const review = objectAt(jsonIn(Buffer.concat(chunks).toString()), 'request');
  if (textAt(review, 'uid') === undefined) throw new Rejection(400, 'the body is no AdmissionReview');
  return review;
}

/** The Service, where one is really being created. Its name is empty if the server is to make one up. */
function newService(review: JsonObject): KubeObject | undefined {
  const { object, operation, dryRun } = review;
  if (operation !== 'CREATE' || dryRun === true || !isObject(object) || !isObject(object.spec)) return undefined;
  if (object.apiVersion !== 'v1' || object.kind !== 'Service') return undefined;
  const name = { namespace: textAt(review, 'namespace') ?? '', name: textAt(object, 'metadata', 'name') ?? '' };
  return { ...object, apiVersion: 'v1', kind: 'Service', metadata: { ...objectAt(object, 'metadata'), ...name } };
}

function patchTo(service: KubeObject): Json[] {
  return [['metadata', 'name'], ['metadata', 'annotations'], ['spec']].flatMap((keys) => {
    const value = at(service, ...keys);
    return value === undefined ? [] : [{ op: 'add', path: `/${keys.join('/')}`, value }];
  });
}

/** Speaks AdmissionReview. `admit` is not called for a dry run. */
export async function answerReview(
  request: IncomingMessage,
  response: ServerResponse,
  admit: (service: KubeObject) => Promise<Admission | undefined>,
): Promise<void> {
  const review = await readReview(request);
  const created = newService(review);
  const { service, warning } = (created && (await admit(created))) ?? {};
  const patch = service && Buffer.from(stringifyJson(patchTo(service))).toString('base64');
  const answer = {
    ...{ uid: review.uid, allowed: true, warnings: warning === undefined ? undefined : [`vcsync: ${warning}`] },
    ...(patch !== undefined && { patchType: 'JSONPatch', patch }),
  };
  response
    .writeHead(200, { 'content-type': 'application/json' })
    .end(stringifyJson({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: answer }));
}
