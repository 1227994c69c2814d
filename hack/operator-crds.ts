// Makes the CRDs in config/operator/crds, and the tables of their reference page, from the operator's schemas.
import { stringify } from 'yaml';
import * as z from 'zod';
import { resourceName, type Resource } from '../src/kube/object.js';
import { TENANT_CLASSES, TENANTS } from '../src/operator/api/resources.js';
import { tenantClassSpecSchema, tenantClassStatusSchema } from '../src/operator/api/tenant-class.js';
import { RELEASE_NAME, RELEASE_NAME_RULE, tenantSpecSchema, tenantStatusSchema } from '../src/operator/api/tenant.js';
import { fillKeyTables } from './docs/key-tables.js';
import { yamlCode } from './docs/markdown.js';
import { keysOf, type JsonSchema } from './docs/schema-keys.js';

const tenantSchema = z
  .object({
    spec: tenantSpecSchema.describe('What its owner asks for.'),
    status: tenantStatusSchema.optional().describe('What the operator last saw.'),
  })
  .meta({
    description: "A tenant cluster. Its name is the release's name, and its namespace is the host namespace.",
    'x-kubernetes-validations': [
      { rule: `self.metadata.name.matches('${RELEASE_NAME.source}')`, message: RELEASE_NAME_RULE },
    ],
  });

const classSchema = z
  .object({
    spec: tenantClassSpecSchema.optional().describe("The platform team's policy."),
    status: tenantClassStatusSchema.optional().describe('The state of the rollout.'),
  })
  .describe('The chart values that Tenants get, and what they may set themselves.');

/** Leaves out what a structural schema may not have. The API server drops unknown fields by itself. */
function structuralSchemaOf(schema: z.ZodType): JsonSchema {
  const result = z.toJSONSchema(schema, {
    unrepresentable: 'any',
    override: ({ jsonSchema }) => {
      delete jsonSchema.propertyNames;
      if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      // Go's regular expressions have no lookahead. The operator checks these strings itself.
      if (jsonSchema.pattern?.includes('(?=')) delete jsonSchema.pattern;
    },
  });
  delete result.$schema;
  return result;
}

const column = (name: string, jsonPath: string, type = 'string', priority?: number) => ({
  name,
  type,
  jsonPath,
  priority,
});
const ofReady = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;
const READY = [column('Ready', ofReady('status')), column('Reason', ofReady('reason'))];
const AGE = column('Age', '.metadata.creationTimestamp', 'date');

function crdText(resource: Resource, schema: z.ZodType, additionalPrinterColumns: object[]): string {
  const { group, version, kind, plural, namespaced } = resource;
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: resourceName(resource) },
    spec: {
      group,
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), categories: ['vcsync'] },
      scope: namespaced ? 'Namespaced' : 'Cluster',
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns,
          schema: { openAPIV3Schema: structuralSchemaOf(schema) },
        },
      ],
    },
  };
  // kubectl reads YAML 1.1, in which more words must be quoted.
  const text = stringify(crd, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });
  return `# "npm run docs" writes this file from the schemas in src/operator/api.\n${text}`;
}

export function tenantCrd(): string {
  return crdText(TENANTS, tenantSchema, [
    ...READY,
    column('Class', '.spec.className'),
    column('Version', '.status.kubernetesVersion'),
    column('Problems', '.status.problems.total', 'integer'),
    column('Endpoint', '.status.endpoint', 'string', 1),
    column('Revision', '.status.classRevision', 'string', 1),
    AGE,
  ]);
}

export function tenantClassCrd(): string {
  return crdText(TENANT_CLASSES, classSchema, [
    ...READY,
    column('Tenants', '.status.tenants', 'integer'),
    column('Updated', '.status.updatedTenants', 'integer'),
    column('Revision', '.status.revision'),
    AGE,
  ]);
}

/** The keys inside a label selector and a condition are those of Kubernetes. */
const NOT_LISTED = /\.namespaceSelector\.|\.conditions\[]|^\w+(\.spec|\.status)?$/;

export function tenantObjectsPage(page: string): string {
  const keys = keysOf(structuralSchemaOf(z.object({ Tenant: tenantSchema, TenantClass: classSchema })));
  return fillKeyTables(
    page,
    keys.filter(({ path }) => !NOT_LISTED.test(path)),
    ({ path, schema, isRequired }) => (isRequired && path.includes('.spec.') ? 'required' : yamlCode(schema.default)),
  );
}
