import * as z from 'zod';

const NAME = '[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const DNS_PART = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';
const NAME_RULE = 'up to 63 letters, digits, "-", "_" or ".", with a letter or digit at each end';

const labelKey = z.string().regex(new RegExp(`^(?:(?=[^/]{1,253}/)${DNS_PART}(?:\\.${DNS_PART})*/)?${NAME}$`), {
  error: `is not a label key; use ${NAME_RULE}, after an optional prefix such as example.io/`,
});

const labelValue = z.string().regex(new RegExp(`^(?:${NAME})?$`), {
  error: `is not a label value; use ${NAME_RULE}`,
});

const requirement = z
  .strictObject({
    key: labelKey.describe('The key of the label.'),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How the label is compared with `values`.'),
    values: z.array(labelValue).optional().describe('At least one for In and NotIn; none for the other operators.'),
  })
  .superRefine(({ operator, values = [] }, context) => {
    const needsValues = operator === 'In' || operator === 'NotIn';
    if (needsValues === values.length > 0) return;
    const message = `must ${needsValues ? 'list at least one value' : 'be left out'} when the operator is ${operator}`;
    context.addIssue({ code: 'custom', path: ['values'], message });
  });

export const labelSelectorSchema = z.strictObject({
  matchLabels: z.record(labelKey, labelValue).optional().describe('An object must have all of these labels.'),
  matchExpressions: z.array(requirement).optional().describe("An object's labels must meet all of these requirements."),
});
