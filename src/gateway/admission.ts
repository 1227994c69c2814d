import type { IncomingMessage, ServerResponse } from 'node:http';
import { stringifyJson, tryParseJson } from '../json/text.js';
import { at, isObject, objectAt, textAt, type Json, type JsonObject } from '../json/value.js';
import type { StatusCause } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { GatewayHttpError } from './options.js';

export const ADMISSION_PATH = '/admit/services';

/** The API server accepts objects of 3 MiB, and adds managed fields to them. */
const MAX_REVIEW_BYTES = 8 * 2 ** 20;

/** A create or an update of a Service, as the tenant's API server is about to store it. */
export interface ServiceReview {
  /** The name is empty if the Service has `generateName`. */
  readonly service: KubeObject;
  /** The stored Service, for an update. */
  readonly old: KubeObject | undefined;
  readonly isDryRun: boolean;
}

export interface AdmissionDecision {
  /** The Service with the name, annotations and spec that should be stored. */
  readonly service?: KubeObject;
  /** A warning for the client that writes the Service. */
  readonly warning?: string;
  /** Rejects the Service as invalid, because of this field. */
  readonly denial?: Required<StatusCause>;
}

async function readReview(request: IncomingMessage): Promise<JsonObject> {
  if (request.method !== 'POST') throw new GatewayHttpError(405, 'a review is sent with POST');
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= MAX_REVIEW_BYTES) chunks.push(chunk);
  }
  if (bytes > MAX_REVIEW_BYTES) throw new GatewayHttpError(413, 'the review is over 8 MiB');
  const review = objectAt(tryParseJson(Buffer.concat(chunks).toString()), 'request');
  if (textAt(review, 'uid') === undefined) throw new GatewayHttpError(400, 'the body is no AdmissionReview');
  return review;
}

function serviceAt(review: JsonObject, key: 'object' | 'oldObject'): KubeObject | undefined {
  const object = review[key];
  if (!isObject(object) || !isObject(object.spec) || object.apiVersion !== 'v1' || object.kind !== 'Service')
    return undefined;
  const name = { namespace: textAt(review, 'namespace') ?? '', name: textAt(object, 'metadata', 'name') ?? '' };
  return { ...object, apiVersion: 'v1', kind: 'Service', metadata: { ...objectAt(object, 'metadata'), ...name } };
}

/** The `Status` with which an API server refuses an address that it cannot allocate. */
function invalidStatus(name: string, cause: Required<StatusCause>): JsonObject {
  return {
    status: 'Failure',
    code: 422,
    reason: 'Invalid',
    message: `Service "${name}" is invalid: ${cause.field}: ${cause.message}`,
    details: { name, kind: 'Service', causes: [{ ...cause }] },
  };
}

function patchTo(service: KubeObject): Json[] {
  return [['metadata', 'name'], ['metadata', 'annotations'], ['spec']].flatMap((keys) => {
    const value = at(service, ...keys);
    return value === undefined ? [] : [{ op: 'add', path: `/${keys.join('/')}`, value }];
  });
}

/** Reads an AdmissionReview request, and writes the response for the decision of `admit`. */
export async function answerReview(
  request: IncomingMessage,
  response: ServerResponse,
  admit: (review: ServiceReview) => Promise<AdmissionDecision | undefined>,
): Promise<void> {
  const review = await readReview(request);
  const written = serviceAt(review, 'object');
  const old = serviceAt(review, 'oldObject');
  const decision = written && (await admit({ service: written, old, isDryRun: review.dryRun === true }));
  const { service, warning, denial } = decision ?? {};
  const patch = service && Buffer.from(stringifyJson(patchTo(service))).toString('base64');
  const answer = {
    uid: review.uid,
    allowed: !denial,
    status: denial && invalidStatus(written?.metadata.name ?? '', denial),
    warnings: warning === undefined ? undefined : [`vcsync: ${warning}`],
    ...(patch !== undefined && { patchType: 'JSONPatch', patch }),
  };
  response
    .writeHead(200, { 'content-type': 'application/json' })
    .end(stringifyJson({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: answer }));
}
