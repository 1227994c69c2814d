import { basename } from 'node:path';
import { textComplaint } from '../../compare/schema-violations.js';
import { InputError, type InputProblem } from '../../yaml/input-error.js';
import { formatKeyPath, type KeyPath } from '../../json/key-path.js';
import { closestMatch } from '../../config/closest-match.js';
import { HIDDEN_KEY, redactedKey } from '../../yaml/redacted-key.js';
import { yamlDocuments, type ParsedDocument, type YamlDocument } from '../../yaml/documents.js';
import type { LineTree } from '../../yaml/position.js';
import { nameHash, withSuffix } from '../../converge/names.js';
import { at, isObject, objectAt, own, textAt, withValueAt, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { withoutServerFields } from './server-fields.js';
import type { SourceFile } from './files.js';
import { annotationList, HOOK_ANNOTATION, isHookPhase, isTestHook, skippedHookAdvice } from './helm-hook.js';
import type { InputProblemCollector } from './input-problems.js';
import { isSecret, secretKeyErrors } from './secret-keys.js';

/**
 * One object as its author wrote it, without the fields that a server or an earlier apply added. Only its apiVersion,
 * kind, name and namespace have been validated.
 */
export interface Manifest {
  readonly object: KubeObject;
  readonly positionOf: YamlDocument['positionOf'];
  /** Set for an object that is too large to be validated or applied. */
  readonly sizeError?: InputProblem | undefined;
}

export interface ParsedManifest extends Manifest {
  readonly fieldLines: () => LineTree;
}

const MAX_GENERATED_NAME_LENGTH = 63;
/** A line that is indented too far becomes part of the value above it, and may be a line of a Secret's data. */
const SEVERAL_WORDS = /\S\s+\S/;

/** The objects in one file, parsed on this thread. Lists are unwrapped, and Helm's hooks are left out with a warning. */
export function manifestsIn(file: SourceFile, inputProblems: InputProblemCollector): Manifest[] {
  return [...documentsIn(file, inputProblems)].flatMap(({ manifests }) => [...manifests]);
}

/**
 * Parses a file one document at a time. A repeated key is read as kubectl reads it. A repeated `kind` or `metadata` is
 * an error, because a missing `---` would hide a whole object. With `keepsHooks`, Helm's install and upgrade
 * hooks are returned like any other manifest.
 */
export function* documentsIn(
  { name, bytes, isFromHelm }: SourceFile,
  inputProblems: InputProblemCollector,
  maxScalarMib?: number,
  keepsHooks = false,
): Generator<{ manifests: Iterable<ParsedManifest>; expandedBytes: number }> {
  const repeated: InputProblem[] = [];
  try {
    for (const document of yamlDocuments(bytes, name, (problem) => repeated.push(problem), { maxScalarMib })) {
      const identities = [document.positionOf(['kind']), document.positionOf(['metadata'])];
      const problems = repeated.splice(0);
      if (isFromHelm && isTestHook(document.value) && !isRunAsHook(document.value, keepsHooks)) {
        // A chart's test is only reported. Its mistakes fail nothing, and the items of a List are skipped with it.
        noteHook(document, inputProblems, keepsHooks);
        continue;
      }
      const joined = problems.filter(({ position }) =>
        identities.some(({ line, column }) => line === position.line && column === position.column),
      );
      for (const { position, message } of joined)
        inputProblems.addError({ position, message: `${message}, or put "---" between the two objects` });
      if (joined.length === 0) for (const problem of problems) inputProblems.warn(problem);
      yield {
        manifests: joined.length > 0 ? [] : unwrap(document, inputProblems, keepsHooks),
        expandedBytes: document.expandedBytes,
      };
      if (inputProblems.isFull) return;
    }
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    inputProblems.addError(...error.problems);
  }
}

/** Yields the objects of a document one at a time, so that a caller with limits can stop inside a List. */
function* unwrap(
  document: ParsedDocument,
  inputProblems: InputProblemCollector,
  keepsHooks: boolean,
): Generator<ParsedManifest> {
  const { value, positionOf, lacksColon, linesUnder } = document;
  const kind = textAt(value, 'kind') ?? '';
  const items = own(value, 'items');
  const isList =
    kind === 'List' || (kind.endsWith('List') && items !== undefined && !textAt(value, 'metadata', 'name'));
  if (!isList) {
    const isHook = textAt(value, 'metadata', 'annotations', HOOK_ANNOTATION) !== undefined;
    const isRun = isRunAsHook(value, keepsHooks);
    const named = isRun ? { ...document, value: withFixedName(document) } : document;
    if (isHook) noteHook(named, inputProblems, keepsHooks);
    if (!isHook || isRun) yield* manifestOf(named, inputProblems);
    return;
  }
  if (items !== null && !Array.isArray(items)) {
    inputProblems.addError({ position: positionOf(['items']), message: `a ${kind} needs a list under items` });
    return;
  }
  // The server leaves out the kind of each item of a typed list.
  const implied = kind === 'List' ? {} : { apiVersion: own(value, 'apiVersion'), kind: kind.slice(0, -'List'.length) };
  for (const [index, item] of (items ?? []).entries()) {
    if (inputProblems.isFull) return;
    const itemDocument: ParsedDocument = {
      value: isObject(item) ? { ...implied, ...item } : item,
      positionOf: (path) => positionOf(['items', index, ...path]),
      lacksColon: (path) => lacksColon(['items', index, ...path]),
      linesUnder: (path) => linesUnder(['items', index, ...path]),
    };
    yield* unwrap(itemDocument, inputProblems, keepsHooks);
  }
}

function shownNameOf(value: Json): string {
  const written = textAt(value, 'metadata', 'name') ?? textAt(value, 'metadata', 'generateName') ?? '';
  return SEVERAL_WORDS.test(written) ? HIDDEN_KEY : written;
}

/** A hook may use `generateName`. It gets a fixed name instead, so that it can be found again after a crash. */
function withFixedName({ value, positionOf }: ParsedDocument): Json {
  const stem = textAt(value, 'metadata', 'generateName');
  if (!stem || !isObject(value) || textAt(value, 'metadata', 'name')) return value;
  const { file, line = 0 } = positionOf([]);
  const name = withSuffix(stem, nameHash(`${file}:${line}`), MAX_GENERATED_NAME_LENGTH);
  return withValueAt(withValueAt(value, ['metadata', 'generateName'], undefined), ['metadata', 'name'], name);
}

function isRunAsHook(value: Json, keepsHooks: boolean): boolean {
  return keepsHooks && annotationList(value, HOOK_ANNOTATION).some(isHookPhase);
}

/** Adds a Helm hook to the list of hooks, and warns about the types that are not run. */
function noteHook(
  { value, positionOf }: ParsedDocument,
  inputProblems: InputProblemCollector,
  keepsHooks: boolean,
): void {
  const types = annotationList(value, HOOK_ANNOTATION);
  const skippedTypes = types.filter((type) => !keepsHooks || !isHookPhase(type));
  const isRun = isRunAsHook(value, keepsHooks);
  const [kind, name] = [textAt(value, 'kind') ?? '', shownNameOf(value)];
  inputProblems.hooks.push({
    kind,
    name,
    namespace: textAt(value, 'metadata', 'namespace') || undefined,
    skippedTypes,
  });
  if (!isRun || skippedTypes.length > 0) {
    const skipped = isRun ? `is skipped as ${skippedTypes.join(',')}` : 'is skipped';
    const message = `${kind} ${name} is a Helm hook (${types.join(',')}), and ${skipped}; ${skippedHookAdvice(skippedTypes)}`;
    inputProblems.warn({ position: positionOf([]), message });
  }
}

/** Returns an empty list for a document with an error. */
function manifestOf(
  { value, positionOf, lacksColon, linesUnder }: ParsedDocument,
  inputProblems: InputProblemCollector,
): ParsedManifest[] {
  const reject = (path: KeyPath, message: string): [] => {
    inputProblems.addError({ position: positionOf(path), message });
    return [];
  };
  if (!isObject(value)) return reject([], 'this is no Kubernetes object; a manifest is a map with apiVersion and kind');
  const name = shownNameOf(value);
  const notAManifest = nonManifestMessage(value, positionOf([]).file);
  if (notAManifest !== undefined) return reject([], notAManifest);
  const errors = identityErrors(value);
  for (const [path, complaint] of errors) reject(path, `${formatKeyPath(path)} ${complaint}`);
  if (errors.length > 0) return [];
  const keyErrors = secretKeyErrors(value, lacksColon);
  for (const [path, complaint] of keyErrors) reject(path, `Secret ${name}: ${complaint}`);
  if (keyErrors.length > 0) return [];
  return [{ object: withoutServerFields(value) as KubeObject, positionOf, fieldLines: () => linesUnder([]) }];
}

function nonManifestMessage(value: JsonObject, file: string): string | undefined {
  const lacksKind = value.kind === undefined;
  if (
    textAt(value, 'apiVersion')?.startsWith('kustomize.config.k8s.io/') ||
    (lacksKind && /^kustomization\./i.test(basename(file)))
  )
    return 'this is a kustomization, not a manifest; pipe the output of kustomize build to -f -';
  if (lacksKind && /^(Chart|values)\.yaml$/.test(basename(file)))
    return 'this is part of a Helm chart, not a manifest; pipe the output of helm template to -f -';
  return undefined;
}

function identityErrors(value: JsonObject): (readonly [KeyPath, string])[] {
  const paths = [['apiVersion'], ['kind'], ['metadata', 'name'], ['metadata', 'namespace']];
  return paths.flatMap((path) => {
    const found = at(value, ...path) ?? '';
    const complaint = found === '' ? missingFieldMessage(value, path) : invalidFieldMessage(value, found, path);
    return complaint === undefined ? [] : [[path, complaint] as const];
  });
}

function missingFieldMessage(value: JsonObject, path: readonly string[]): string | undefined {
  if (path.at(-1) === 'namespace') return undefined;
  if (path.at(-1) === 'name' && at(value, 'metadata', 'generateName') !== undefined)
    return 'is missing; generateName cannot be used instead, since the next apply must find the object again';
  const depth = path.findIndex((_, index) => at(value, ...path.slice(0, index + 1)) === undefined);
  const others = Object.keys(objectAt(value, ...path.slice(0, depth))).filter((key) => key !== 'namespace');
  const typo = depth < 0 ? undefined : closestMatch(path[depth] ?? '', others);
  return typo === undefined
    ? 'is missing'
    : `is missing; "${redactedKey(typo)}" may be a typo for "${path[depth] ?? ''}"`;
}

function invalidFieldMessage(value: JsonObject, found: Json, path: readonly string[]): string | undefined {
  if (typeof found !== 'string') return textComplaint(found);
  // The names of some kinds, such as Roles, may have spaces.
  if ((path[0] !== 'metadata' || isSecret(value)) && SEVERAL_WORDS.test(found))
    return 'must be one word; check the indentation of the next line';
  // Such a name cannot be part of a request path, so the server would never get to reject it.
  return path[0] === 'metadata' && /^\.\.?$|[/%]/.test(found) ? 'cannot be "." or "..", or hold "/" or "%"' : undefined;
}
