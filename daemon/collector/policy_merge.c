/* Puts one part of the credentials into the policy in force. None of these merges weakens a protection. */
#include "core/base/text.h"
#include "daemon/collector/policy_draft.h"

/* The user of `auth` comes from one policy, and those of the web configuration from the other. */
static int merge_users(PolicyDraft *draft, const Policy *for_others, const Policy *for_own,
                       const char *own_user)
{
    Pairs users = { 0 };

    FOR_EACH(user, for_others->users)
        if (!text_equal(user->name, own_user) && array_push(&draft->arena, &users, *user) < 0)
            return -ENOMEM;
    FOR_EACH(user, for_own->users)
        if (text_equal(user->name, own_user) && array_push(&draft->arena, &users, *user) < 0)
            return -ENOMEM;

    if (users.n == 0 && !draft->policy.token)
        draft->keeps_last_users = draft->policy.users.n > 0;
    else
        draft->policy.users = users;
    return 0;
}

/* A name that has been removed goes, and one that has been added has to wait. */
static int narrow_client_names(PolicyDraft *draft, const Policy *fresh)
{
    Policy *policy = &draft->policy;
    Strings names = { 0 };

    if (!policy->asks_clients || !fresh->limits_client_names)
        return 0;
    FOR_EACH(name, fresh->client_names) {
        bool is_admitted = !policy->limits_client_names || strings_have(&policy->client_names, *name);

        if (is_admitted && array_push(&draft->arena, &names, *name) < 0)
            return -ENOMEM;
    }
    policy->client_names = names;
    policy->limits_client_names = policy->requires_clients = true;
    return 0;
}

/* Whether there is such a file at all is a protection, and changes only with the whole. */
static int replace_pem(Pem *pem, const Pem *fresh)
{
    if (!pem->name || !fresh->name)
        return -EINVAL;
    *pem = *fresh;
    return 0;
}

int draft_merge(PolicyDraft *draft, const Policy *old, const char *own_user)
{
    const Policy fresh = draft->policy;
    Policy *policy = &draft->policy;

    *policy = *old;
    switch (draft->part) {
    case SECRETS_TOKEN:
        policy->token = fresh.token;
        return 0;
    case SECRETS_PASSWORD:
        return merge_users(draft, old, &fresh, own_user);
    case SECRETS_AUTHORITIES:
        return replace_pem(&policy->client_ca, &fresh.client_ca);
    case SECRETS_CERTIFICATE:
        policy->key = fresh.key;
        return replace_pem(&policy->certificate, &fresh.certificate);
    default:
        assert(draft->part == SECRETS_LISTS);
        if (narrow_client_names(draft, &fresh) < 0)
            return -ENOMEM;
        return merge_users(draft, &fresh, old, own_user);
    }
}
