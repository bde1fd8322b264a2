// A counter behind Sequelize on MySQL. Racy: save, which sends two queries at once. Safe: for-update.
const { DataTypes, Sequelize } = require("sequelize");
const serve = require("./serve");

const db = new Sequelize(process.env.LOSTWRITE_DB_URL, { logging: false });
const Item = db.define("item", {
  id: { type: DataTypes.STRING(100), primaryKey: true },
  n: { type: DataTypes.INTEGER, defaultValue: 0 },
});
const Setting = db.define("setting", { name: DataTypes.STRING });

const ways = {
  async save(id, by) {
    const [item] = await Promise.all([Item.findByPk(id), Setting.count()]);
    await item.update({ n: item.n + by });
  },
  "for-update": (id, by) =>
    db.transaction(async (transaction) => {
      const item = await Item.findByPk(id, { transaction, lock: true });
      await item.update({ n: item.n + by }, { transaction });
    }),
};

db.sync().then(() => serve({ create: (id) => Item.create({ id }), find: (id) => Item.findByPk(id), ways }));
