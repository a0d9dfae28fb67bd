#include "operators/connectors/faker/words.h"

#include "dataplane/hash.h"
#include "operators/connectors/faker/regex.h"
#include "operators/text/text.h"

#define FIRST_NAME                                                                                 \
    "(Ada|Amir|Bea|Chen|Dara|Emil|Farah|Gus|Hana|Ivo|Jun|Kofi|Lena|Mateo|Nia|Omar|Priya|Rosa|"     \
    "Sven|Tomas|Uma|Vera|Wei|Yusuf)"
#define LAST_NAME                                                                                  \
    "(Abbott|Berg|Costa|Diallo|Eriksen|Fischer|Garcia|Haddad|Ito|Jansen|Kim|Lopez|Moreau|Novak|"   \
    "Okafor|Patel|Quinn|Rossi|Silva|Tanaka|Usman|Varga|Walsh|Zhang)"
#define USER                                                                                       \
    "(ada|amir|bea|chen|dara|emil|hana|ivo|kofi|lena|nia|omar)\\.(berg|costa|ito|kim|lopez|novak|" \
    "patel|rossi|silva|walsh)[0-9]{0,2}"
#define DOMAIN_WORD "(amber|brisk|cedar|delta|ember|fjord|grove|harbor)(labs|mart|net|works)"
#define DOMAIN DOMAIN_WORD "\\.(example|test)"
#define OCTET "([1-9][0-9]?|1[0-9]{2}|2[0-4][0-9])"
#define CITY "(Ash|Birch|Clear|Elm|Fair|Glen|High|Mill|Oak|Stone)(bridge|field|ford|haven|ton)"
#define STREET "(Canal|Chapel|Garden|Hill|Lake|Market|Orchard|Station) (Avenue|Lane|Road|Street)"
#define BUILDING "[1-9][0-9]{0,3}"
#define STATE_CODE "(AZ|CA|CO|FL|GA|IL|MA|NY|OH|OR|TX|WA)"
#define ZIP "[0-9]{5}"
#define MATERIAL "(Bamboo|Canvas|Ceramic|Copper|Felt|Glass|Oak|Wicker)"

/* Hosts and public addresses are those that are reserved for examples. */
static const struct {
    const char *names, *regex;
} VALUES[] = {
    {"internet.uuid", "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"},
    {"internet.emailaddress|internet.safeemailaddress", USER "@example\\.(com|net|org)"},
    {"internet.username|name.username", USER},
    {"internet.password", "[a-z0-9]{8,16}"},
    {"internet.domainname", DOMAIN},
    {"internet.url", "https://www\\." DOMAIN "/(about|cart|help|news|search)"},
    {"internet.ipv4address|internet.publicipv4address",
     "(192\\.0\\.2|198\\.51\\.100|203\\.0\\.113)\\." OCTET},
    {"internet.privateipv4address", "(10\\." OCTET "|192\\.168)\\." OCTET "\\." OCTET},
    {"internet.ipv6address", "2001:0db8(:[0-9a-f]{4}){6}"},
    {"internet.macaddress", "02(:[0-9a-f]{2}){5}"},
    {"internet.useragent|internet.useragentany",
     "(Mozilla/5\\.0|Opera/9\\.80) \\((Android|Macintosh|Windows|X11)\\) "
     "(Chrome|Firefox|Safari)/1[0-2][0-9]\\.0"},
    {"name.firstname", FIRST_NAME},
    {"name.lastname", LAST_NAME},
    {"name.name|name.fullname", FIRST_NAME " " LAST_NAME},
    {"address.city|address.cityname", CITY},
    {"address.streetname", STREET},
    {"address.buildingnumber", BUILDING},
    {"address.streetaddress", BUILDING " " STREET},
    {"address.fulladdress", BUILDING " " STREET ", " CITY ", " STATE_CODE " " ZIP},
    {"address.zipcode|address.postcode", ZIP},
    {"address.state", "Arizona|California|Colorado|Florida|Georgia|Illinois|Massachusetts|New "
                      "York|Ohio|Oregon|Texas|Washington"},
    {"address.stateabbr", STATE_CODE},
    {"address.country",
     "Brazil|Canada|Egypt|France|Germany|India|Japan|Kenya|Mexico|Norway|Poland|Vietnam"},
    {"address.countrycode", "BR|CA|DE|EG|FR|IN|JP|KE|MX|NO|PL|VN"},
    {"address.latitude", "-?[1-8]?[0-9]\\.[0-9]{6}"},
    {"address.longitude", "-?([1-9]?[0-9]|1[0-7][0-9])\\.[0-9]{6}"},
    {"commerce.productname", "(Classic|Compact|Folding|Plain|Sturdy|Tall) " MATERIAL
                             " (Basket|Bowl|Lamp|Shelf|Stool|Tray|Vase)"},
    {"commerce.material", MATERIAL},
    {"commerce.department",
     "Bakery|Books|Clothing|Garden|Hardware|Kitchen|Music|Office|Sports|Toys"},
    {"commerce.color|color.name", "black|blue|brown|green|grey|orange|pink|red|white|yellow"},
    {"commerce.price", "[1-9][0-9]?\\.[0-9]{2}"},
    {"currency.code", "AUD|BRL|CAD|CHF|CNY|EUR|GBP|INR|JPY|MXN|SEK|USD"},
    {"currency.name",
     "Australian Dollar|Brazilian Real|Canadian Dollar|Swiss Franc|Yuan|Euro|Pound Sterling|Indian "
     "Rupee|Yen|Mexican Peso|Swedish Krona|US Dollar"},
    {"bool.bool", "true|false"},
    {"number.digit|number.randomdigit", "[0-9]"},
    {"number.randomdigitnotzero", "[1-9]"},
};

const struct phrase *words_known(struct arena *arena, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(VALUES); i++) {
        if (text_is_one_of(slice_of(name), VALUES[i].names))
            return regex_phrase(arena, slice_of(VALUES[i].regex), &(struct error){0});
    }
    return NULL;
}

/* Each word has its own initial, so no two are the same. */
const struct phrase *words_made_up(struct arena *arena, const char *name)
{
    struct phrase choice = {PHRASE_CHOICE};
    uint64_t random = hash_bytes(name, strlen(name));
    for (const char *initial = "BCDFGHJKLMNPQRSTVWYZ"; *initial; initial++) {
        char word[7] = {*initial};
        size_t size = 5 + random_below(&random, 3);
        for (size_t i = 1; i < size; i++) {
            const char *letters = i % 2 ? "aeiou" : "bdlmnrvz";
            word[i] = letters[random_below(&random, strlen(letters))];
        }
        phrase_add(arena, &choice,
                   phrase_text(arena, arena_copy_slice(arena, (struct slice){word, size})));
    }
    return phrase_new(arena, choice);
}
