import { SECRETS } from '../../../converge/record/store.js';
import { parsePaths } from '../../../json/path.js';
import { tryParseJson } from '../../../json/text.js';
import { at, listAt, numberAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import type { Companion } from '../../kind.js';
import type { SyncContext } from '../../sync-context.js';
import { PODS, SERVICE_ACCOUNTS } from '../../resources.js';
import { hasEnded, isPastScheduling } from './state.js';
import { refusalsAtCreation } from './security.js';

const PURPOSE = 'tokens';
/** A token is renewed as the kubelet does it: after 80% of its lifetime, and at least once a day. */
const RENEW_AT = 0.8;
const MAX_AGE_SECONDS = 24 * 3600;
const READABLE = 0o444;
/** The minimum time between two requests for one token. It matters after a refusal, or if our clock is wrong. */
const RETRY_MS = 60_000;

export const serviceAccountNameOf = (pod: KubeObject): string => textAt(pod, 'spec', 'serviceAccountName') ?? 'default';

const lifetimeSecondsOf = (projection: Json): number => numberAt(projection, 'expirationSeconds') ?? 3600;

/** The key contains the Pod's UID, so that a re-created Pod can never mount the token of the earlier Pod. */
function tokenKeyOf(pod: KubeObject, volume: Json, index: number): string {
  return `${pod.metadata.uid ?? ''}.${textAt(volume, 'name') ?? ''}.${index}`;
}

function projectionsOf(pod: KubeObject): { key: string; projection: Json }[] {
  return listAt(pod, 'spec', 'volumes').flatMap((volume) =>
    listAt(volume, 'projected', 'sources').flatMap((source, index) => {
      const projection = at(source, 'serviceAccountToken');
      return projection ? [{ key: tokenKeyOf(pod, volume, index), projection }] : [];
    }),
  );
}

/** Returns when to renew a stored token. It is 0 if the token is missing, damaged, or for another ServiceAccount. */
function renewalMs(stored: string | undefined, accountUid: string | undefined, lifetimeSeconds: number): number {
  if (stored === undefined) return 0;
  const [, payload = ''] = Buffer.from(stored, 'base64').toString().split('.');
  const claims = tryParseJson(Buffer.from(payload, 'base64url').toString());
  if (claims === undefined) return 0;
  const issued = numberAt(claims, 'iat') ?? 0;
  if (textAt(claims, 'kubernetes.io', 'serviceaccount', 'uid') !== accountUid) return 0;
  return (
    (issued +
      Math.min(MAX_AGE_SECONDS, RENEW_AT * Math.min(lifetimeSeconds, (numberAt(claims, 'exp') ?? 0) - issued))) *
    1000
  );
}

/** Requests a token. Returns undefined if the tenant's API server refuses, or has not answered yet. */
function newToken(key: string, projection: Json, { source: pod, needs, problems }: SyncContext): string | undefined {
  const { namespace, name, uid } = pod.metadata;
  const audience = textAt(projection, 'audience');
  const answer = needs.requestToken(
    key,
    { namespace, name: serviceAccountNameOf(pod) },
    {
      expirationSeconds: lifetimeSecondsOf(projection),
      audiences: audience ? [audience] : undefined,
      boundObjectRef: { apiVersion: 'v1', kind: 'Pod', name, uid },
    },
  );
  if (answer && 'refusal' in answer)
    problems.refusePart('spec.serviceAccountName', `no token was issued: ${answer.refusal}`);
  return answer && 'token' in answer ? Buffer.from(answer.token).toString('base64') : undefined;
}

function tokenFor(key: string, projection: Json, context: SyncContext): string | undefined {
  const { source: pod, copy, nowMs, history, cache, needs } = context;
  const account = { namespace: pod.metadata.namespace, name: serviceAccountNameOf(pod) };
  const accountUid = cache.metadataOf(SERVICE_ACCOUNTS, account)?.metadata.uid;
  const stored = textAt(copy, 'data', key);
  if (stored !== undefined && (accountUid === undefined || hasEnded(pod))) return stored;
  if (accountUid === undefined) {
    needs.waitFor(`the ServiceAccount ${account.name} does not exist`);
    return undefined;
  }
  const dueMsOf = (token: string | undefined): number => renewalMs(token, accountUid, lifetimeSecondsOf(projection));
  const storedDueMs = dueMsOf(stored);
  // If a valid token is due so soon after it was issued, our clock is far ahead of the server's.
  const isJustIssued = storedDueMs > 0 && history.msSinceIssuedToken < RETRY_MS;
  const renewed = storedDueMs <= nowMs && !isJustIssued ? newToken(key, projection, context) : undefined;
  const dueMs = renewed === undefined ? storedDueMs : dueMsOf(renewed);
  needs.requeueAfter(dueMs > nowMs ? dueMs - nowMs : RETRY_MS);
  return renewed ?? stored;
}

/**
 * Issue tokens to a Pod that has a copy, or may still get one. Keep the tokens of a scheduled Pod until it ends, because
 * a host that answers from an older revision can hide its running copy.
 */
function needsTokens({ source, copy: secret, tenant, cache }: SyncContext): boolean {
  if (cache.hasCopy(PODS, source)) return true;
  if (!isPastScheduling(source, tenant)) return refusalsAtCreation(source, tenant).length === 0;
  return !hasEnded(source) && projectionsOf(source).some(({ key }) => at(secret, 'data', key) !== undefined);
}

function translate(secret: KubeObject, context: SyncContext): KubeObject | undefined {
  const projections = projectionsOf(context.source);
  if (projections.length === 0 || !needsTokens(context)) return undefined;
  const data: JsonObject = {};
  for (const { key, projection } of projections) {
    const token = tokenFor(key, projection, context);
    if (token !== undefined) data[key] = token;
  }
  return { ...secret, type: 'Opaque', data };
}

/** The Secret that holds a Pod's tokens. The tenant's API server issues them, bound to the tenant's Pod. */
export const tokens: Companion = {
  purpose: PURPOSE,
  on: 'host',
  resource: SECRETS,
  fields: { fullyOwned: parsePaths('data') },
  cache: { readsMetadataOf: [SERVICE_ACCOUNTS] },
  translate,
  // Once any scheduler has bound a Pod, its tokens depend only on whether it has ended.
  sourceVersion: (pod) =>
    isPastScheduling(pod, { scheduling: 'host' }) ? [pod.metadata.uid, hasEnded(pod)].join() : undefined,
};

/**
 * Returns the file mode for a token. If all containers run as one user, the kubelet makes that user the owner of a
 * projected token. A file from a Secret stays owned by root, so it must be made readable.
 */
function modeOf(spec: JsonObject, projected: JsonObject): number | undefined {
  const userOf = (holder: Json): number | undefined => numberAt(holder, 'securityContext', 'runAsUser');
  const containers = [...listAt(spec, 'initContainers'), ...listAt(spec, 'containers')];
  const [user, ...others] = new Set(containers.map((container) => userOf(container) ?? userOf(spec)));
  const isReadable = ((numberAt(projected, 'defaultMode') ?? READABLE) & READABLE) === READABLE;
  return user && others.length === 0 && !isReadable ? READABLE : undefined;
}

/** Replaces each projected ServiceAccount token with the tenant's token from the Secret. It waits for that Secret. */
export function withTokens(spec: JsonObject, context: SyncContext): JsonObject {
  const { source } = context;
  const projections = projectionsOf(source);
  if (projections.length === 0) return spec;
  const { name, live } = context.cache.companion(PURPOSE);
  if (!context.isDryRun && projections.some(({ key }) => at(live, 'data', key) === undefined))
    context.needs.waitFor('its tokens are on their way to the host');
  return editAt(spec, 'volumes[*]', (volume) =>
    editAt(volume, 'projected', (projected) => ({
      ...projected,
      sources: listAt(projected, 'sources').map((item, index) => {
        const path = textAt(item, 'serviceAccountToken', 'path');
        return path === undefined
          ? item
          : {
              secret: {
                name,
                items: [{ key: tokenKeyOf(source, volume, index), path, mode: modeOf(spec, projected) }],
              },
            };
      }),
    })),
  );
}
