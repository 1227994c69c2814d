import type { ComparePolicy, DiffEntry as Edit } from '../compare/diff.js';
import { normalize as normalizeByShape } from '../compare/normalize.js';
import { shapeFromCrd, shapeFromOpenApi, type Shape } from '../compare/shape.js';
import { rulesSchema } from '../config/schema.js';
import { validate } from '../config/validate.js';
import { Comparison, DIGESTS_ANNOTATION, WantedObject } from '../converge/decide/comparison.js';
import { decide as decideConverge } from '../converge/decide/decide.js';
import type { ConvergeDecision } from '../converge/decide/decision.js';
import { withName } from '../converge/names.js';
import { replacement } from '../converge/replace/replacement.js';
import { formatPath } from '../json/path.js';
import { objectAt, textAt, type Json, type JsonObject } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import type { KindFacts } from '../kinds/facts.js';
import type { Inquiry, KindName } from '../kinds/inquiry.js';
import { groupOf, type KubeObject } from '../kube/object.js';

/** One field that differs semantically. */
export interface Difference {
  /** Such as `spec.ports[*].port`. */
  readonly field: string;
  readonly live: Json | undefined;
  readonly wanted: Json | undefined;
  /** The cause is `source` if the wanted value changed, and `drift` if another writer changed the live object. */
  readonly cause: 'source' | 'drift';
  readonly writer?: string | undefined;
}

export type Decision =
  | { readonly action: 'none' | 'delete' }
  | { readonly action: 'create'; readonly object: KubeObject }
  | {
      readonly action: 'patch' | 'adopt';
      readonly patch: { readonly type: 'merge' | 'json'; readonly body: Json };
      readonly differences: readonly Difference[];
    }
  | {
      readonly action: 'replace';
      readonly strategy: 'recreate' | 'orphan' | 'create-first';
      /** The replacement object. It has passed a dry run on the server. */
      readonly object: KubeObject;
      readonly differences: readonly Difference[];
      readonly reason: string;
    }
  | { readonly action: 'blocked' | 'wait'; readonly reason: string };

export interface Question {
  /** Undefined if the object should not exist. */
  readonly wanted: KubeObject | undefined;
  readonly live: KubeObject | undefined;
  readonly shape: Shape;
  /** `replaceRules` and `immutableFields`, as in a config file. */
  readonly rules?: JsonObject;
  /** Whether to take over a live object that was not written from an earlier decision. The default is `never`. */
  readonly adopt?: 'never' | 'ifEqual' | 'always';
  /**
   * Required for a Secret: a random string that you store. It is the HMAC key of the digests in the Secret's
   * annotation, so that a reader cannot test guessed values against them.
   */
  readonly digestKey?: string;
}

const AS_MANIFEST: ComparePolicy = { style: 'manifest', fullyOwned: [], ignored: [] };

const factsFor = ({ apiVersion, kind }: KindName): KindFacts => factsOf({ group: groupOf(apiVersion), kind });
const isOurs = (live: KubeObject): boolean => textAt(live.metadata.annotations, DIGESTS_ANNOTATION) !== undefined;

function differencesOf(edits: readonly Edit[]): Difference[] {
  return edits.flatMap(({ fields, cause, writer }) =>
    fields.map(({ path, before, after }) => ({ field: formatPath(path), live: before, wanted: after, cause, writer })),
  );
}

/** Compiles the shape of a kind from its CRD, or from its API group's document under `/openapi/v3`. */
export function shapeOf({ apiVersion, kind }: KindName, schema: JsonObject): Shape {
  const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
  const shape =
    textAt(schema, 'spec', 'names', 'kind') === kind
      ? shapeFromCrd(schema, version)
      : shapeFromOpenApi(objectAt(schema, 'components', 'schemas'), { group: groupOf(apiVersion), version, kind });
  if (!shape) throw new RangeError(`this is neither a CRD nor an OpenAPI v3 document with ${kind} of ${apiVersion}`);
  return shape;
}

/** Returns the canonical form of an object, without the fields that the server owns or would not store. */
export function normalize(object: KubeObject, shape: Shape): KubeObject {
  return normalizeByShape(factsFor(object).toStoredForm?.(object) ?? object, shape) as KubeObject;
}

/**
 * Lists the fields in which `live` differs semantically from `wanted`. Defaults, equivalent spellings and fields of
 * other managers are not differences.
 */
export function diff(wanted: KubeObject, live: KubeObject, shape: Shape, digestKey = ''): Difference[] {
  const wantedState = new WantedObject(wanted, shape, factsFor(wanted), digestKey);
  return differencesOf(new Comparison(wantedState, live, AS_MANIFEST, isOurs(live)).differences);
}

function decisionOf(decision: ConvergeDecision, wantedAs: (name: string) => WantedObject | undefined): Decision {
  switch (decision.action) {
    case 'none':
    case 'delete':
      return { action: decision.action };
    case 'create':
      return { action: 'create', object: decision.object };
    case 'patch':
    case 'adopt':
      return { action: decision.action, patch: decision.patch, differences: differencesOf(decision.differences) };
    case 'blocked':
      return { action: 'blocked', reason: decision.problems.map(({ message }) => message).join('; ') };
    case 'wait':
      return { action: 'wait', reason: decision.wait.reason };
    default: {
      const successor = decision.action === 'replace' && wantedAs(decision.successorName);
      if (!successor) throw new Error(`"${decision.action}" needs a replace that is under way, and none was given`);
      const { intent, reason, differences } = decision;
      const object = replacement(successor, intent);
      return { action: 'replace', strategy: intent.strategy, object, differences: differencesOf(differences), reason };
    }
  }
}

/**
 * Decides the smallest action that one object needs. It does no I/O: it yields a probe for each read or dry run, and
 * the caller resumes it with the answer. Throws an `InputError` if the rules are invalid.
 */
export function* decide({ wanted, live, shape, rules = {}, adopt = 'never', digestKey }: Question): Inquiry<Decision> {
  const object = wanted ?? live;
  if (!object) return { action: 'none' };
  const facts = factsFor(object);
  if (wanted && facts.secretFields && !digestKey) throw new RangeError(`a ${facts.kind} needs a digestKey`);
  const { name, namespace, labels } = object.metadata;
  const wantedAs = (as: string): WantedObject | undefined =>
    wanted && new WantedObject(withName(wanted, as), shape, facts, digestKey ?? '');
  const decision = yield* decideConverge({
    facts,
    live,
    namespace,
    plainName: name,
    apiVersion: object.apiVersion,
    knownProblems: [],
    intent: undefined,
    replacedFor: undefined,
    wanted: wantedAs(live?.metadata.name ?? name),
    ownerOf: (found) => ({ is: isOurs(found) ? 'ours' : 'unmarked' }),
    policy: {
      adopt,
      onDrift: 'revert',
      compare: AS_MANIFEST,
      subject: { name, namespace, labels },
      rules: validate(rulesSchema, { value: rules, positionOf: () => ({ file: 'rules' }) }),
    },
  });
  return decisionOf(decision, wantedAs);
}
