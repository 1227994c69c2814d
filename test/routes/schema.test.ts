// Checks that the table of edits leaves out no mirrored kind, and no field that the API server's schema has.
import { expect, it } from 'vitest';
import { overlaps, parsePath } from '../../src/json/path.js';
import { factsOf } from '../../src/kinds/catalog.js';
import { isCoveredBy } from '../../src/kinds/facts.js';
import type { Resource } from '../../src/kube/object.js';
import { TO_HOST } from '../../src/mirror/kinds/catalog.js';
import { useClusters } from '../support/world.js';
import { CASES } from './cases.js';
import { EDITS } from './edits.js';

const world = useClusters({ server: {} });
const RESOURCES = TO_HOST.map(({ resource }) => resource);

/** The top-level fields of the spec, or those of the object if the kind has no spec. */
async function fieldsOf({ group, version, kind }: Resource): Promise<string[]> {
  const path = `/openapi/v3/${group ? `apis/${group}` : 'api'}/${version}`;
  const { schemas } = ((await world.server.cluster.request({ method: 'GET', path })) as any).components;
  const { properties } = Object.values<any>(schemas).find((schema) =>
    schema['x-kubernetes-group-version-kind']?.some((one: any) => one.group === group && one.kind === kind),
  );
  const { apiVersion, kind: _kind, metadata, status, spec, ...others } = properties;
  const inSpec = spec ? schemas[(spec.allOf?.[0] ?? spec).$ref.split('/').at(-1)].properties : {};
  return [...Object.keys(others), ...Object.keys(inSpec).map((field) => `spec.${field}`)];
}

/** A rule can have a condition, so the whole field must be immutable in every object that the table has of the kind. */
function isImmutable(resource: Resource, field: string): boolean {
  const path = parsePath(field);
  const rules = (factsOf(resource).immutable ?? []).filter(
    (rule) => isCoveredBy(rule, path) && !rule.except.some((mutable) => overlaps(mutable, path)),
  );
  const objects = CASES.map(({ start }) => start).filter(({ kind }) => kind === resource.kind);
  return objects.every((object) => rules.some((rule) => rule.when(object, object)));
}

it('the table has every kind that is mirrored to the host, and no other', () => {
  expect(EDITS.map(({ base }) => base.kind).sort()).toEqual(RESOURCES.map(({ kind }) => kind).sort());
});

it.for(RESOURCES)('each field of $kind is edited, immutable or dropped on purpose', async (resource) => {
  const { rows, dropped = {} } = EDITS.find(({ base }) => base.kind === resource.kind)!;
  const fields = await fieldsOf(resource);
  const isEdited = (field: string) =>
    rows.some((row) => row.states.length > 1 && `${row.field}.`.startsWith(`${field}.`));
  const others = fields.filter((field) => !isEdited(field) && !isImmutable(resource, field));
  expect(fields).not.toEqual([]);
  expect(others.sort()).toEqual(Object.keys(dropped).sort());
});
